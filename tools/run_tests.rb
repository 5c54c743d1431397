# frozen_string_literal: true

# Runs each test file in a process of its own, one a core. Takes files and directories; the default is test/.

require "etc"
require "open3"
require "rbconfig"

ROOT = File.expand_path("..", __dir__)

def now = Process.clock_gettime(Process::CLOCK_MONOTONIC)

# Returns what went wrong, or nil.
def failure_of(file)
  began = now
  output, status = Open3.capture2e(RbConfig.ruby, "-I#{ROOT}/test", file, "--verbose")
  report = output.scrub.partition(/^Finished in .*\n/).last
  skips = report.scan(/Skipped:\n.*\n(.*)/).flatten.uniq.map { "     skipped: #{_1}" }
  verdict = format("%-4s %-48s %5.1f s  %s", status.success? ? "ok" : "FAIL", file, now - began, report[/^\d+ runs.*/])
  $stdout.write([verdict, *skips, ""].map(&:b).join("\n"))
  (report.empty? ? output.scrub : report) unless status.success?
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
