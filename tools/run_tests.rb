# frozen_string_literal: true

# Runs each test file in a process of its own, one a core. Takes files and directories; the default is test/.
# TESTOPTS has options for each file, such as "-n /fork/".
# With RBSIGHT_STRICT_SKIPS=1, a file also fails if it skips for a reason that test/expected_skips.rb does not list.

require "etc"
require "open3"
require "rbconfig"
require_relative "../test/expected_skips"

ROOT = File.expand_path("..", __dir__)
STRICT = ENV["RBSIGHT_STRICT_SKIPS"] == "1"

def now = Process.clock_gettime(Process::CLOCK_MONOTONIC)

# Returns what went wrong, or nil.
def failure_of(file)
  began = now
  output, status = Open3.capture2e(RbConfig.ruby, "-I#{ROOT}/test", file, "--verbose", *ENV.fetch("TESTOPTS", "").split)
  report = output.scrub.partition(/^Finished in .*\n/).last
  skips = report.scan(/Skipped:\n.*\n(.*)/).flatten.uniq
  unexpected = STRICT ? skips.flat_map { _1.split("; and ") }.reject { ExpectedSkips.include?(_1) } : []
  passed = status.success? && unexpected.empty?
  verdict = format("%-4s %-48s %5.1f s  %s", passed ? "ok" : "FAIL", file, now - began, report[/^\d+ runs.*/])
  $stdout.write([verdict, *skips.map { "     skipped: #{_1}" }, ""].map(&:b).join("\n"))
  return if passed

  [(report.empty? ? output.scrub : report), *unexpected.map { "Not in test/expected_skips.rb: #{_1}" }]
end

files = (ARGV.empty? ? ["test"] : ARGV).flat_map { File.directory?(_1) ? Dir[File.join(_1, "**/*_test.rb")] : _1 }
abort "There are no tests in #{ARGV.join(" ")}" if files.empty?

$stdout.sync = true
waiting = Queue.new(files).close
failures = {}
Array.new(Etc.nprocessors) do
  Thread.new do
    while (file = waiting.pop)
      failures[file] = failure_of(file)
    end
  end
end.each(&:join)
failures.compact!
failures.each { |file, report| puts "\nFailed on Ruby #{RUBY_VERSION}: #{file}", report }
exit 1 if failures.any?
puts "\nAll #{files.size} test files passed on Ruby #{RUBY_VERSION}"
