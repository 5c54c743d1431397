#!/usr/bin/env ruby
# frozen_string_literal: true

# Prints the whole comparison as Markdown, by running the benchmarks in turn. Each also runs alone, and has options.

require_relative "support/command_line"

# `quick` are the arguments that shorten it.
Section = Struct.new(:title, :script, :quick) do
  def command(short) = [script.end_with?(".js") ? "node" : "ruby", "bench/#{script}", *(quick.split if short)]
end

SECTIONS = {
  "cost" => Section.new("The cost on a real application", "redmine_cost.rb", "--blocks 3 --requests 20 --warm 20"),
  "overhead" => Section.new("Sampling from inside", "overhead.rb", "--rounds 1 --seconds 0.5 --pairs 6 deep100 deep1000 gvl size"),
  "short" => Section.new("Short threads and forks", "short_jobs.rb", "200"),
  "memory" => Section.new("Allocations and the heap", "memory.rb", "--rounds 1 --pairs 2 --seconds 5 heavy leak"),
  "sizes" => Section.new("Spikes and native growth", "sizes.rb", "--rounds 1 default"),
  "holders" => Section.new("Holders and heap dumps", "holders.rb", "--objects 500000 --megabytes 100 --rounds 1 walk dump"),
  "native" => Section.new("Native frames and crash reports", "native.rb", "--rounds 1 --seconds 0.5 cost crash"),
  "outside" => Section.new("Sampling from outside", "outside.rb", "--seconds 2 --pairs 20"),
  "agent" => Section.new("Sampling from the kernel, as root", "agent.rb", "--seconds 6 --processes 100"),
  "reports" => Section.new("Reports of large recordings", "reports.rb", "0.1"),
  "history" => Section.new("A day of history, and ten", "history.rb", "--days 2 --stride 20"),
  "viewer" => Section.new("The viewer, in a browser", "viewer.js", "0.1"),
  "production" => Section.new("Continuous mode under Rails", "production.rb", "--period 3 --pairs 2 --warm 10 --rounds 10 --modes default"),
  "redmine" => Section.new("The memory of a real application", "redmine.rb", "--controls 1 --requests 100 --minutes 1")
}.freeze

Outcome = Struct.new(:seconds, :lines, :finished) do
  def cells = [seconds.round, *[/ met$/, / MISSED$/].map { lines.grep(_1).size }, finished ? "yes" : "NO"]

  def missing_peers = lines.filter_map { _1[/\A(\S+) #{Bench::MISSING}/o, 1] }
end

def run(command)
  began = Bench.now
  lines = IO.popen(command, chdir: Bench::ROOT) { |output| output.each_line.map { |line| line.tap { print line }.scrub } }
  Outcome.new(Bench.now - began, lines, $?.success?)
rescue Errno::ENOENT => error
  puts error.message
  Outcome.new(0, [], false)
end

options, names = Bench::CommandLine.parse({quick: [false, "Fewer cases and short runs, too noisy to quote"]},
  SECTIONS.transform_values(&:title), noun: "section")
$stdout.sync = true
outcomes = names.to_h do |name|
  command = SECTIONS[name].command(options[:quick])
  puts "# #{SECTIONS[name].title}", "", "`#{command.join(" ")}`", ""
  [name, run(command).tap { puts }]
end

puts "# In all", ""
Bench.table([["Section", "Seconds", "Targets met", "Missed", "Ran to its end"], *outcomes.map { |name, outcome| [name, *outcome.cells] }])
missing = outcomes.values.flat_map(&:missing_peers).uniq
puts "", "Could not be installed: #{missing.empty? ? "none" : missing.join(", ")}.", "No benchmark runs the OpenTelemetry eBPF profiler."
exit outcomes.values.all?(&:finished)
