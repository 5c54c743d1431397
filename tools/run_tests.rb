# frozen_string_literal: true

# Runs each test file in a process of its own, one a core. Takes files and directories; the default is test/.

require "etc"
require "open3"
require "rbconfig"

ROOT = File.expand_path("..", __dir__)

def now = Process.clock_gettime(Process::CLOCK_MONOTONIC)

def passes?(file)
  began = now
  output, status = Open3.capture2e(RbConfig.ruby, "-I#{ROOT}/test", file, "--verbose")
  report = output.scrub.partition(/^Finished in .*\n/).last
  details = if status.success?
    report.scan(/Skipped:\n.*\n(.*)/).flatten.uniq.map { "     skipped: #{_1}" }
  else
    report.empty? ? output : report
  end
  verdict = format("%-4s %-48s %5.1f s  %s", status.success? ? "ok" : "FAIL", file, now - began, report[/^\d+ runs.*/])
  $stdout.write([verdict, *details, ""].map(&:b).join("\n"))
  status.success?
end

files = (ARGV.empty? ? ["test"] : ARGV).flat_map { File.directory?(_1) ? Dir[File.join(_1, "**/*_test.rb")] : _1 }
abort "There are no tests in #{ARGV.join(" ")}" if files.empty?

$stdout.sync = true
waiting = Queue.new(files).close
failed = []
Array.new(Etc.nprocessors) do
  Thread.new do
    while (file = waiting.pop)
      failed << file unless passes?(file)
    end
  end
end.each(&:join)
abort "\nFailed on Ruby #{RUBY_VERSION}: #{failed.sort.join(" ")}" if failed.any?
puts "\nAll #{files.size} test files passed on Ruby #{RUBY_VERSION}"
