# frozen_string_literal: true

require "io/wait"
require_relative "../test_helper"

# Starts Rubies that know nothing of rbsight, and ends them after the test.
class OutsideTest < RbsightTest
  NOBODY = 65_534

  # Kept to the syntax of Ruby 2.5. A program calls `ready` once it is worth looking at. Busy loops watch the wall
  # clock, which takes no system call.
  PRELUDE = <<~RUBY
    $stdout.sync = true
    def ready; puts "ready"; end
    def now; Process.clock_gettime(Process::CLOCK_MONOTONIC); end
    def cpu; Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID); end
    def burn(seconds); stop = cpu + seconds; while (due = earliest(stop)); (i = 0; i += 1 while i < 5000) while now < due; end; end
    def earliest(stop); left = stop - cpu; now + left if left > 0; end
    def named(name); Thread.new { Thread.current.name = name; yield }; end
    def settle; Thread.pass until (Thread.list - [Thread.current]).all?(&:stop?); end
  RUBY

  PARKED = <<~RUBY
    class Shop
      def wait_for_customers; sleep; end
    end
    named("clerk") { Shop.new.wait_for_customers }
    settle
    ready
    $stdin.gets
  RUBY

  BUSY = "def work; burn(0.01); end; ready; loop { work }"

  # Each thread can take the place in memory of an earlier one. `turn` ends the last, and returns once the next has worked.
  RELAY = <<~RUBY
    def a_work(gate); burn(0.02); gate << 1; sleep; end
    def b_work(gate); burn(0.02); gate << 1; sleep; end
    def nameless_work(gate); burn(0.02); gate << 1; sleep; end
    def stop_others; (Thread.list - [Thread.current]).each { |thread| thread.kill.join }; nil; end
    def launch(name, gate); named(name) { send("\#{name || "nameless"}_work", gate) }; nil; end
    def turn(name); stop_others; GC.start; gate = Queue.new; launch(name, gate); gate.pop; settle; end
    RUNNERS = ["a", "b", nil] * 4
  RUBY

  Child = Struct.new(:pid, :input, :output, :waiter)

  def before_setup
    super
    @children = []
  end

  def before_teardown
    @children.each do |child|
      Process.kill("KILL", -child.pid)
    rescue Errno::ESRCH
      next
    ensure
      child.waiter.join
      [child.input, child.output].each(&:close)
    end
    super
  end

  def start(*command, env: {}, **options)
    input, output, waiter = Open3.popen2e(CLEAN_ENV.merge(env), *command, chdir: dir, pgroup: true, **options)
    Child.new(waiter.pid, input, output, waiter).tap { @children << _1 }
  end

  def script(code, name = "program#{@children.size}.rb") = write_file(name, PRELUDE + code)

  def start_ruby(code, ruby: RUBY, prefix: [], **options)
    start(*prefix, ruby, "--disable-gems", "-W0", script(code), **options).tap { assert_equal "ready", read_line(_1) }
  end

  def read_line(child)
    flunk "process #{child.pid} says nothing" unless child.output.wait_readable(60)
    child.output.gets&.chomp
  end

  def finish(child)
    flunk "process #{child.pid} does not end" unless child.waiter.join(60)
    Result.new("", child.output.read, child.waiter.value)
  end

  # Returns once the recording has begun.
  def start_recording(pid, *options)
    start(RBSIGHT, "record", "-p", pid.to_s, "-o", "out.rbsight", *options).tap do |recorder|
      wait_until("the recording") { File.exist?(path("out.rbsight")) || !recorder.waiter.alive? }
    end
  end

  def record(pid, *options)
    rbsight!("record", "-q", "-p", pid.to_s, "-o", "out.rbsight", *options)
    "out.rbsight"
  end

  def engine = "poll"

  # The program begins once it is being recorded. Returns the recording and what the program printed.
  def record_program(code, *options, ruby: RUBY, env: {}, setup: "", prefix: [])
    target = start_ruby("#{setup}\nready; $stdin.gets\n#{code}\nputs; puts 'done'; $stdin.gets", ruby:, env:, prefix:)
    FileUtils.rm_f(path("out.rbsight"))
    recorder = start_recording(target.pid, "-q", "--engine", engine, *options)
    target.input.puts
    yield target if block_given?
    printed = Enumerator.produce { read_line(target) || flunk("the program failed") }.take_while { _1 != "done" }
    Process.kill("INT", recorder.pid)
    finish(recorder).then { assert_predicate _1.status, :success?, _1.err }
    ["out.rbsight", printed.join("\n")]
  end

  def record_command(*command, options: [], **capturing)
    rbsight!("record", "-q", "-o", "out.rbsight", *options, "--", *command, **capturing)
    "out.rbsight"
  end

  def snapshot(pid, *options) = JSON.parse(rbsight!("snapshot", "-p", pid.to_s, "-f", "json", *options).out)

  def thread_named(report, name) = report["threads"].find { _1["name"] == name } || flunk("no thread #{name} in #{report}")

  def functions(thread) = thread["frames"].map { _1["function"] }

  def assert_clerk(report)
    assert_equal ["Kernel#sleep", "Shop#wait_for_customers"], functions(thread_named(report, "clerk")).first(2)
  end

  def assert_relay(recording, metric)
    work = ->(*filter) { collapsed(recording, "--metric", metric, *filter).keys.flatten.grep(/\AObject#\w+_work/).uniq.sort }

    %w[a b].each { assert_equal ["Object##{_1}_work"], work.call("--thread", _1) }
    assert_includes work.call, "Object#nameless_work"
  end

  def assert_fails(pattern, result, status: 1)
    assert_match pattern, result.err
    assert_equal status, result.status.exitstatus
  end

  def process_state(pid) = File.read("/proc/#{pid}/stat")[/.*\) (.)/m, 1]

  def installed!(program)
    ENV["PATH"].split(":").map { File.join(_1, program) }.find { File.executable?(_1) } || skip("#{program} is not installed")
  end

  # What to put before a command to keep it on the first CPU (0) or the last (-1).
  def on_cpu(index)
    [installed!("taskset"), "--cpu-list", File.read("/proc/self/status")[/^Cpus_allowed_list:\s*(\S+)/, 1].scan(/\d+/)[index]]
  end

  def root! = Process.euid.zero? || skip("only root can run this")

  # What to put before a command so that it has no privileges, and can still use the scratch directory.
  def unprivileged
    return [] unless Process.euid.zero?

    File.chmod(0o777, dir)
    prefix = [installed!("setpriv"), "--reuid=#{NOBODY}", "--regid=#{NOBODY}", "--clear-groups"]
    capture(*prefix, RUBY, "--disable-gems", "-e", "").status.success? ? prefix : skip("others cannot run #{RUBY}")
  end

  def public_rbsight = path("rbsight").tap { FileUtils.cp(RBSIGHT, _1) unless File.exist?(_1) }

  # Copies the Ruby's library for a test to spoil. Returns the copy, and the environment that makes it load.
  def copy_libruby(ruby = RUBY)
    maps = capture!(ruby, "--disable-gems", "-e", "print File.read('/proc/self/maps')").out
    library = maps[%r{/\S*libruby\S*}] || skip("#{ruby} has no shared library")
    copy = path(File.basename(library))
    FileUtils.cp(library, copy)
    [copy, {"LD_PRELOAD" => copy}]
  end
end
