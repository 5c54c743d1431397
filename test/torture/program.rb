# frozen_string_literal: true

# ruby program.rb ENDING LANE...
# The lanes run at once, a thread each. A lane is steps in order, such as "forks:12,evals:30".
require_relative "footprint"
require_relative "steps"

ending, *lanes = ARGV
GC.auto_compact = true if ENV["TORTURE_AUTO_COMPACT"]
objects_before = Torture::Footprint.live_objects

run = ->(lane) { lane.split(",").map { _1.split(":") }.map { |step, count| Steps.public_send(step, Integer(count)) } }
others = lanes.drop(1).map { Thread.new(_1, &run) }
puts [run.call(lanes.first), *others.map(&:value)].join(" ")
$stdout.flush
Torture::Footprint.save(objects_before)

# The process ends with a thread still at work.
Thread.new { loop { Steps.churn(1).then { Thread.pass } } }
Thread.pass
case ending
when "exit" then exit 7
when "exit!" then exit! 7
when "exec" then exec "sh", "-c", "exit 7"
when "at_exit" then at_exit { exit Steps.churn(7) }
end
