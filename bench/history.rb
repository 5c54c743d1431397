# frozen_string_literal: true

# What it costs to report on a directory that continuous mode has filled for a day, and for ten. bench/periods.c
# writes the periods, and `rbsight roll-up` runs among them as it would in production.
require "fileutils"
require "optparse"
require_relative "support/harness"

# A directory that fills minute by minute. The endpoint GET /page/1 slows at 14:05 on the first day.
class Spool
  DAY = 1440
  PERIODS_AT_ONCE = 16

  attr_reader :path, :roll_up_seconds

  def initialize(path, workers:, rolled:)
    @path, @workers, @rolled = path, workers, rolled
    @roll_up_seconds = 0
  end

  # Writes one in `stride` of the minutes.
  def fill(minutes, stride)
    FileUtils.mkdir_p(path)
    length = [PERIODS_AT_ONCE / @workers, 1].max
    minutes.step(length * stride) do |first|
      system(File.join(Bench::ROOT, "build/bench/periods"), path, *[@workers, first, length, 14 * 60 + 5].map(&:to_s), exception: true)
      next unless @rolled

      before = Process.times
      system(Bench::RBSIGHT, "roll-up", path, out: File::NULL, exception: true)
      @roll_up_seconds += Process.times.then { _1.cutime + _1.cstime - before.cutime - before.cstime }
    end
  end

  def megabytes = Dir[File.join(path, "*")].sum { File.size(_1) } / 1e6

  # The median of three runs: seconds, and megabytes at the peak.
  def measure(*options)
    times = "#{path}.time"
    Array.new(3) do
      system({"TZ" => "UTC"}, "time", "-o", times, "-f", "%e %M", Bench::RBSIGHT, "report", path, *options, out: File::NULL, exception: true)
      File.read(times).split.then { |seconds, kilobytes| [Float(seconds), Float(kilobytes) / 1000] }
    end.sort[1]
  end
end

options = {workers: 1, days: 10, stride: 1, "roll-up": true}
OptionParser.new("Usage: ruby bench/history.rb [OPTIONS]") do |parser|
  parser.on("--workers N", Integer, "That share the directory (default: 1)")
  parser.on("--days N", Integer, "Of the longer history (default: 10)")
  parser.on("--stride N", Integer, "After the first day, write one minute in N (default: 1)")
  parser.on("--[no-]roll-up", "Without it, a day takes 1.2 GB")
  parser.on("--keep DIR", "Make the directories here, unless they exist")
end.parse!(into: options)

system("make", "-s", "-C", Bench::ROOT, "all", "build/bench/periods", exception: true)
puts Bench.describe_machine, ""
Dir.mktmpdir("rbsight-bench") do |scratch|
  day, days = %w[day days].map { Spool.new(File.join(options.fetch(:keep, scratch), _1), workers: options[:workers], rolled: options[:"roll-up"]) }
  unless File.exist?(day.path)
    day.fill(0...Spool::DAY, 1)
    puts format("Rolling up the day took %.0f s of CPU time.\n\n", day.roll_up_seconds)
  end
  unless File.exist?(days.path)
    FileUtils.cp_lr(day.path, days.path)
    days.fill(Spool::DAY...Spool::DAY * options[:days], options[:stride])
  end
  runs = {
    "A day" => [day], "Its last five minutes" => [day, "--from", "-5m"], "Five minutes at 14:05" => [day, "--from", "14:05", "--to", "14:10"],
    "A day as pprof" => [day, "-f", "pprof"], "#{options[:days]} days" => [days]
  }.transform_values { |spool, *arguments| [spool.megabytes, *spool.measure(*arguments)] }
  Bench.table([["Report", "Directory", "Seconds", "Peak memory"], *runs.map { |name, (size, seconds, peak)| [name, "#{size.round} MB", seconds, "#{peak.round} MB"] }])
  puts
  whole, last, earlier, _, longer = runs.values
  Bench.target("Seconds for a day", whole[1], 10)
  Bench.target("Megabytes for a day", whole[2], 300)
  Bench.target("Seconds for five minutes", [last[1], earlier[1]].max, 0.5)
  Bench.target("#{options[:days]} days, as a multiple of one", longer[1] / whole[1], options[:days] * 1.1)
end
