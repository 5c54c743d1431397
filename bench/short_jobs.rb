# frozen_string_literal: true

# How `rbsight run` divides the time of a short thread or fork between its two equal halves.
#
#   ruby bench/short_jobs.rb [SAMPLES [PATTERN]]
#
# With 4,000 samples a row, the difference is good to 1.6 points. PATTERN picks rows, such as "fork 15 99".

require "open3"
require "rbconfig"
require "tmpdir"

RBSIGHT = File.expand_path("../build/rbsight", __dir__)
PROGRAM = <<~RUBY
  def cpu = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID)
  def spin(seconds) = (due = cpu + seconds; 1000.times {} while cpu < due)
  HALF = Float(ARGV[1]) / 2000
  def first_half = spin(HALF)
  def second_half = spin(HALF)
  def job = (first_half; second_half)
  Integer(ARGV[2]).times do
    sleep rand * 0.004 # or jobs of one length would fall in step with the kernel's tick
    (ARGV[0] == "fork") ? Process.wait(fork { job; exit!(0) }) : Thread.new { job }.join
  end
RUBY

samples = Integer(ARGV.fetch(0, 4000))
puts "| Job | Rate | First half | Second half | (unsampled) |", "|---|---|---|---|---|"
Dir.mktmpdir do |dir|
  %w[thread fork].product([2, 6, 15, 40], [99, 250]) do |kind, ms, rate|
    next if ARGV[1] && !"#{kind} #{ms} #{rate}".match?(ARGV[1])

    # A longer job has as many samples in each half, give or take one, so fewer do.
    jobs = [samples * 1000 / (ms * rate), samples / 4].then { (ms * rate > 1000) ? _1.min : _1.first }
    system(RBSIGHT, "run", "-q", "-r", rate.to_s, "-o", "#{dir}/jobs.rbsight", "--", RbConfig.ruby, "-e", PROGRAM, kind, ms.to_s, jobs.to_s, exception: true)
    lines = Open3.capture2(RBSIGHT, "report", "#{dir}/jobs.rbsight", "-f", "collapsed").first.lines
    first, second, unsampled = %w[first_half second_half (unsampled)].map { |name| lines.sum { _1.include?(name) ? _1[/\d+$/].to_f : 0 } }
    whole = first + second
    all = lines.sum { _1[/\d+$/].to_f }
    puts format("| %d ms %s | %d Hz | %.1f%% | %.1f%% | %.0f%% |", ms, kind, rate, 100 * first / whole, 100 * second / whole, 100 * unsampled / all)
  end
end
