# frozen_string_literal: true

require "fileutils"
require "json"
require "minitest/autorun"
require "open3"
require "rbconfig"
require "tmpdir"

# A shell's background job ignores these, and the commands that tests start would inherit that.
%w[INT QUIT].each { trap(_1, "DEFAULT") }

# A bare system has no locale, and what commands print is UTF-8 all the same.
unless Encoding.default_external == Encoding::UTF_8
  ENV.update("LANG" => "C.UTF-8", "LC_ALL" => nil, "LC_CTYPE" => nil)
  Encoding.default_external = Encoding::UTF_8
end

# Each test gets a scratch directory, in which the commands that it starts run.
class RbsightTest < Minitest::Test
  ROOT = File.expand_path("..", __dir__)
  RBSIGHT = File.join(ROOT, "build/rbsight")
  RUBY = RbConfig.ruby
  RUBIES = ENV.fetch("RBSIGHT_RUBIES") { File.join(Dir.home, ".cache/rbsight/rubies") }
  CLEAN_ENV = ENV.keys.grep(/\A(RUBYOPT|RUBYLIB|BUNDLE|RBSIGHT_)/).to_h { [_1, nil] }.freeze

  Result = Struct.new(:out, :err, :status)

  attr_reader :dir

  def before_setup
    super
    @dir = File.realpath(Dir.mktmpdir("rbsight-test"))
  end

  def after_teardown
    FileUtils.remove_entry(@dir)
    super
  end

  def path(name) = File.join(dir, name)

  def example(name) = File.join(ROOT, "examples", name)

  def workload(name) = File.join(ROOT, "bench/workloads", name)

  def ruby_at_least?(version) = Gem::Version.new(RUBY_VERSION) >= Gem::Version.new(version)

  # One of the Rubies that bin/rubies installs.
  def other_ruby(version)
    ruby = File.join(RUBIES, version, "bin/ruby")
    File.executable?(ruby) ? ruby : skip("Ruby #{version} is not installed; bin/rubies installs it")
  end

  def write_file(name, text)
    FileUtils.mkdir_p(File.dirname(path(name)))
    File.binwrite(path(name), text)
    path(name)
  end

  # The time limit only turns a hang into a failure.
  def capture(*command, env: {}, timeout: 120, stdin: "", **options)
    Open3.popen3(CLEAN_ENV.merge(env), *command, chdir: dir, pgroup: true, **options) do |input, out, err, waiter|
      readers = [out, err].map { |io| Thread.new { io.read.force_encoding("UTF-8") } }
      input.write(stdin)
      input.close
      unless waiter.join(timeout) && readers.all? { _1.join(timeout) }
        Process.kill("KILL", -waiter.pid)
        flunk "#{command.join(" ")} did not end within #{timeout} s"
      end
      Result.new(*readers.map(&:value), waiter.value)
    end
  end

  def capture!(*command, **options)
    capture(*command, **options).tap { assert _1.status.success?, "#{command.join(" ")}: #{_1.status}\n#{_1.err}" }
  end

  def rbsight(*arguments, **options) = capture(RBSIGHT, *arguments, **options)

  def rbsight!(*arguments, **options) = capture!(RBSIGHT, *arguments, **options)

  def report_json(recording, *filters) = JSON.parse(rbsight!("report", recording, "-f", "json", *filters).out)

  # A hash from each stack, as an array of names from the root, to its value.
  def collapsed(recording, *options)
    rbsight!("report", recording, "-f", "collapsed", *options).out.lines(chomp: true).to_h do |line|
      stack, _, value = line.rpartition(" ")
      [stack.split(";"), Integer(value)]
    end
  end

  # The value of the stacks that have a frame matching `name`, a String or Regexp.
  def total_under(stacks, name) = stacks.sum { |frames, value| frames.any?(name) ? value : 0 }

  def wait_until(what, timeout: 60)
    deadline = Process.clock_gettime(Process::CLOCK_MONOTONIC) + timeout
    until (result = yield)
      flunk "gave up waiting for #{what}" if Process.clock_gettime(Process::CLOCK_MONOTONIC) > deadline
      sleep 0.02
    end
    result
  end
end
