# frozen_string_literal: true

require_relative "outside_helper"

class SnapshotTest < OutsideTest
  def start_deadlock(ruby = RUBY)
    source = File.read(example("deadlock.rb")).sub(/^def heartbeat = (.*)/, 'def heartbeat; \1; end')
    start_ruby("Thread.new { sleep 0.01 until Thread.list.count { |t| t.backtrace.to_a.grep(/synchronize/).size == 2 } == 2; settle; ready }\n#{source}",
      ruby:, env: {"DURATION" => "600"})
  end

  def assert_deadlock(report)
    assert_equal ["deadlock"], report["findings"].map { _1["kind"] }
    assert_equal ["reconcile (Bank#reconcile)", "transfer (Bank#transfer)"],
      report["findings"][0]["message"].delete_prefix("Deadlock: ").split(" <-> ").sort
    assert_equal %w[lock mutex reconcile], thread_named(report, "transfer").values_at("state", "reason", "held_by")
    assert_includes functions(thread_named(report, "heartbeat")), "Object#heartbeat"
  end

  def gcore(pid)
    capture!(installed!("gcore"), "-o", "core", pid.to_s)
    path("core.#{pid}")
  end

  def core_snapshot(core, *options) = JSON.parse(rbsight!("snapshot", "--core", core, "-f", "json", *options).out)

  def test_a_deadlock_on_each_kind_of_mutex
    %w[2.5.7 2.7.2 3.3.6 4.0.6].each { assert_deadlock snapshot(start_deadlock(other_ruby(_1)).pid) }
  end

  def test_a_deadlock_in_text_and_in_a_recording
    pid = start_deadlock.pid
    text = rbsight!("snapshot", "--pid", pid.to_s, "--nonblocking").out

    assert_match(/^1\. Deadlock: /, text)
    assert_match(/^Thread "transfer": lock \(mutex\), held by "reconcile" in Bank#reconcile\n    Thread::Mutex#synchronize(  <internal:.*)?\n/, text)
    assert_equal "deadlock", report_json(record(pid, "-d", "0.4"))["findings"][0]["kind"]
  end

  def test_the_applications_frames_come_before_a_deep_librarys
    library = write_file("gems/deep-1.0/deep.rb", "module Deep\n#{(1..20).map { "def self.step#{_1}(&b) = step#{_1 + 1}(&b)\n" }.join}def self.step21 = yield\nend")
    script = write_file("shop.rb", "def checkout = Deep.step1 { pay }\ndef pay = Deep.step1(&$stdin.method(:gets))\nThread.new { sleep 0.01 until Thread.main.stop?; ready }\ncheckout")
    first, whole = rbsight!("snapshot", "--pid", start_ruby("load #{library.dump}; load #{script.dump}").pid.to_s).out.split("Whole stacks:")

    assert_match(/^Thread "main": io\n.*gets\n.*pay .*shop\.rb:2\n.*block in .*checkout .*\n.*checkout .*shop\.rb:1\n/, first)
    refute_includes first, "deep.rb"
    assert_equal 42, whole.scan("deep.rb").size
  end

  def test_a_circle_of_three_with_a_monitor_and_a_bystander
    target = start_ruby(<<~RUBY)
      require "monitor"
      locks = [Mutex.new, Monitor.new, Mutex.new]
      gate = Queue.new
      3.times { |i| named("t\#{i}") { locks[i].synchronize { gate.pop; locks[i - 1].synchronize {} } } }
      settle
      named("bystander") { locks[0].lock }
      gate.close
      settle
      ready
      $stdin.gets
    RUBY
    report = snapshot(target.pid)

    assert_equal [3], report["findings"].map { _1["count"] }
    refute_match(/bystander/, report["findings"][0]["message"])
    assert_equal %w[t2 t0 t1 t0], %w[t0 t1 t2 bystander].map { thread_named(report, _1)["held_by"] }
  end

  def test_busy_locks_are_no_deadlock
    target = start_ruby(<<~RUBY)
      a, b = Mutex.new, Mutex.new
      4.times { |i| Thread.new { loop { (i.even? ? [a, b] : [b, a]).each { |lock| lock.synchronize { Thread.pass } } } } }
      ready
      sleep
    RUBY

    10.times { assert_empty snapshot(target.pid)["findings"] }
    refute_includes report_json(record(target.pid, "-d", "0.4", "-r", "1000"))["findings"].map { _1["kind"] }, "deadlock"
  end

  def test_identical_stacks_are_grouped_and_names_stay_text
    target = start_ruby(<<~'RUBY')
      def dive(n); n.zero? ? sleep : dive(n - 1); end
      12.times { |i| named("web-#{i}") { dive(50) } }
      named("odd\e[2J\xff".b) { Queue.new.pop }
      settle
      ready
      $stdin.gets
    RUBY
    text = rbsight!("snapshot", "-p", target.pid.to_s).out

    assert_match(/^12 threads "web-0", .*: idle \(sleep\)\n    Kernel#sleep\n    Object#dive .*\n    \.\.\. the same 50 more times/, text)
    assert_match(/^Thread "odd.*": idle \(queue\)/, text)
    assert text.valid_encoding? && !text.include?("\e")
    assert_equal 14, snapshot(target.pid)["threads"].size
  end

  def test_the_holder_of_the_gvl
    pid = start_ruby("named('napper') { sleep }; settle; 2.times { |i| named(i.to_s) { loop { burn(1) } } }; ready; sleep").pid
    report = wait_until("both at work") { snapshot(pid).then { |seen| seen if seen["threads"].map { _1["state"] }.sort == %w[gvl idle idle ruby] } }
    holder, waiter = %w[ruby gvl].map { |state| report["threads"].find { _1["state"] == state } }

    assert_equal holder["name"], waiter["held_by"]
    refute_includes snapshot(pid, "--on-cpu")["threads"].map { _1["name"] }, "napper"
  end

  def test_native_frames_of_running_and_blocked_threads
    pid = start_ruby("require 'zlib'; named('napper') { sleep }; data = Random.bytes(1 << 20); settle; ready; loop { Zlib.deflate(data) }").pid

    assert_includes thread_named(snapshot(pid, "--native"), "napper")["frames"].map { _1["kind"] }, "native"
    wait_until("zlib's own frames") { functions(thread_named(snapshot(pid, "--native"), "main")).include?("deflate") }
    start_recording(pid, "-q", "--native")
    assert wait_until("CPU time in them") { rbsight("report", "out.rbsight", "-f", "collapsed").out.match?(/;deflate[; ]/) }
  end

  def test_a_core_from_gcore_whole_and_cut
    core = gcore(start_deadlock.pid)

    assert_deadlock core_snapshot(core)
    assert_includes thread_named(core_snapshot(core, "--native"), "transfer")["frames"].map { _1["kind"] }, "native"
    [File.size(core) / 2, 4096, 100].each do |size|
      File.truncate(core, size)
      assert_fails(/was cut short/, rbsight("snapshot", "--core", core))
    end
  end

  def test_a_core_tells_native_threads_from_blocked_ones
    skip "only the cores of x86-64 tell" unless RUBY_PLATFORM.include?("x86_64")
    pid = start_ruby(<<~RUBY).pid
      require "zlib"
      data = Random.bytes(1 << 22)
      named("packer") { loop { Zlib.deflate(data) } }
      sleep 0.05
      ready
      $stdin.gets
    RUBY
    report = wait_until("a core from the middle of the work") do
      core_snapshot(gcore(pid)).then { _1 if thread_named(_1, "packer")["state"] == "native" }
    end

    assert_equal "io", thread_named(report, "main")["state"]
  end

  def test_a_core_from_the_kernel_whole_and_cut
    skip "cores go elsewhere on this machine" if File.read("/proc/sys/kernel/core_pattern").match?(%r{\A[|/@]})
    skip "cores are forbidden here" unless Process.getrlimit(:CORE).last == Process::RLIM_INFINITY
    target = start_ruby(%(trap("QUIT", "SYSTEM_DEFAULT"); #{PARKED}), rlimit_core: Process::RLIM_INFINITY)
    live = snapshot(target.pid)
    Process.kill("QUIT", target.pid)
    finish(target)
    core = Dir[path("*")].max_by { File.size(_1) }

    assert_equal thread_named(live, "clerk"), thread_named(core_snapshot(core), "clerk")
    File.truncate(core, File.size(core) - 8192)
    assert_match(/cut short/, core_snapshot(core)["notes"].join)
    File.truncate(core, 1 << 20)
    assert_fails(/was cut short: its last \d+ bytes are missing/, rbsight("snapshot", "--core", core))
  end

  def test_a_core_whose_library_has_changed_is_not_read_with_the_new_one
    library, env = copy_libruby
    core = gcore(start_ruby(PARKED, env:).pid)
    File.rename(write_file("new", File.binread(RBSIGHT)), library)

    assert_fails(/needs #{library}, which is missing here or has changed/, rbsight("snapshot", "--core", core))
  end

  def test_files_that_are_no_core_of_a_ruby
    assert_fails(/cannot read nothing/, rbsight("snapshot", "--core", "nothing"))
    [RBSIGHT, dir, write_file("empty", "")].each { assert_fails(/is not a core file/, rbsight("snapshot", "--core", _1)) }
    assert_fails(/is not the core of a Ruby: .*cat/, rbsight("snapshot", "--core", gcore(start("cat").pid)))
  end
end
