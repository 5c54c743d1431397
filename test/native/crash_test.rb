# frozen_string_literal: true

require_relative "native_helper"

class CrashTest < NativeTest
  PROGRAM = <<~RUBY
    if ENV["REPORTS"]
      require "rbsight"
      Rbsight.report_crashes(dir: ENV["REPORTS"])
    end

    class Job
      def perform(kind) = Fixture.around { explode(kind) }
      def explode(kind) = Crash.public_send(kind)
      def wait = Queue.new.pop
    end

    waiter = Thread.new { Job.new.wait }
    waiter.name = "waiter"
    Thread.pass until waiter.stop?
    # It says so a moment before it is off the CPU.
    sleep 0.005 until File.read("/proc/self/task/\#{waiter.native_thread_id}/stat").rpartition(")").last.start_with?(" S")
    sleep 0.02
    Job.new.perform(ARGV[0])
  RUBY
  UNDER = ["<main>", "Job#perform", "Fixture.around", "fixture_around", "call_block", "block in Job#perform"].freeze

  def crash(*arguments, ruby: RUBY, reports: path("reports"))
    capture(*with_fixture(ruby), *arguments, env: {"REPORTS" => reports}, rlimit_core: 0)
  end

  def script(body, **options)
    crash("-rrbsight", "-e", "Rbsight.report_crashes(dir: ENV['REPORTS'])\n#{body}", **options)
  end

  def reports = Dir[path("reports/*")]

  def only_crash
    assert_equal 1, reports.size
    report_json(reports.first).fetch("crashes").tap { assert_equal 1, _1.size }.first
  end

  def functions(thread) = thread["frames"].map { _1["function"] }.reverse

  # Up to the registers, and without what differs between any two runs.
  def bug_text(result)
    text = result.err.scrub.split(/^-- (?:Machine register|Other runtime|C level)/).first.to_s
    text.gsub(/0x\h{7,}|E:\h+|\bp:\S+/, "")
  end

  def crash_and_compare(kind, ruby: RUBY)
    program = write_file("job.rb", PROGRAM)
    plain = crash(program, kind, ruby:, reports: nil)
    reported = crash(program, kind, ruby:)
    assert plain.status.signaled?, plain.err
    assert_equal plain.status.termsig, reported.status.termsig
    assert_equal bug_text(plain), bug_text(reported)
    refute_match(/sight_/, reported.err.scrub)
    only_crash.tap do |report|
      waiter = report["threads"].find { _1["name"] == "waiter" }
      assert_equal ["Job#wait", "Thread::Queue#pop"], functions(waiter).last(2)
      assert_equal "idle", waiter["state"]
      assert_equal [true], report["threads"].map { _1["crashed"] }.select(&:itself)
    end
  end

  {
    null: ["SIGSEGV", "ruby", "write_nowhere"],
    abort: ["SIGABRT", "ruby", "abort"],
    bug: ["SIGABRT", "ruby", "rb_bug"],
    divide: ["SIGFPE", "ruby"],
    illegal: ["SIGILL", "ruby"],
    bus: ["SIGBUS", "ruby"],
    wild_call: ["SIGSEGV", "ruby"],
    without_gvl: ["SIGSEGV", "native", "write_nowhere"],
    in_malloc: ["SIGABRT", "ruby", /free/, "abort"],
    gc: ["SIGSEGV", "gc", "rb_gc_start", "mark_badly", "write_nowhere"]
  }.each do |kind, (signal, state, *above)|
    define_method(:"test_#{kind}_leaves_a_report_and_ends_as_it_would_have") do
      report = crash_and_compare(kind.to_s)
      thread = report["threads"].first
      assert_equal [signal, "main", state], [report["signal"], thread["name"], thread["state"]]
      assert_in_order ["_start", *UNDER, "Job#explode", "Crash.#{kind}", "crash_#{kind}", *above], functions(thread)
    end
  end

  %w[3.2.2 3.3.6 3.4.8 4.0.6].each do |version|
    define_method(:"test_a_crash_and_a_smashed_frame_on_#{version}") do
      ruby = other_ruby(version)
      %w[without_gvl smashed_frame].each do |kind|
        assert_in_order [*UNDER, "crash_#{kind}", "write_nowhere"], functions(crash_and_compare(kind, ruby:)["threads"].first)
        FileUtils.rm(reports)
      end
    end
  end

  def test_a_smashed_ruby_frame_is_unknown_among_the_rest
    frames = functions(crash_and_compare("smashed_frame")["threads"].first)
    assert_in_order [*UNDER, "(unknown)", "Crash.smashed_frame", "write_nowhere"], frames
  end

  def test_a_thread_that_is_not_rubys
    report = crash_and_compare("native_thread")
    assert_equal ["(native thread)", "write_nowhere"], [report["threads"][0]["name"], functions(report["threads"][0]).last]
    assert_in_order ["Job#explode", "Crash.native_thread"], functions(report["threads"].find { _1["name"] == "main" })
  end

  def test_the_report_has_the_address_the_line_and_the_libraries
    crash(write_file("job.rb", PROGRAM), "null")
    report = only_crash
    assert_equal ["0x10", "address not mapped"], report.values_at("address", "cause")
    assert_equal fixture_line("the faulting line"), report["threads"][0]["frames"][0]["line"]
    assert_includes report["libraries"].map { _1["path"] }, with_fixture.last
    text = rbsight!("report", reports.first).out
    assert_match(/\AProcess \d+ crashed: SIGSEGV at 0x10, address not mapped$/, text)
    assert_match(/^Thread "main" \(ruby\) crashed here\n  c write_nowhere  \S+fixture.c:\d+  \[fixture.so\]$/, text)
    assert_match(/^    Job#explode  \S*job.rb:8$/, text)
    assert_match(/^Thread "waiter" \(idle\)$/, text)
  end

  def test_a_recording_keeps_its_last_samples
    result = capture(RBSIGHT, "run", "-q", "-o", "run.rbsight", "--crash-report", "reports", "--", *with_fixture,
      "-e", "Fixture.spin(0.2); Crash.null", rlimit_core: 0)
    assert_equal crash("-e", "Crash.null").status.termsig, result.status.termsig
    assert_equal "SIGSEGV", only_crash["signal"]
    assert_operator total_under(collapsed("run.rbsight"), "Fixture.spin"), :>, 150_000
  end

  def test_faults_that_ruby_handles_leave_no_report_and_still_work
    [RUBY, other_ruby("3.4.8")].each do |ruby|
      result = script(<<~RUBY, ruby:)
        def overflow
          yield
        rescue SystemStackError
          print "rescued "
        end
        GC.disable # Ruby aborts if it needs a GC while it handles an overflow
        2.times { overflow { Fixture.overflow } }
        Thread.new { overflow { Fixture.overflow } }.join
        Fiber.new { overflow { Fixture.overflow } }.resume
        GC.enable
        GC.auto_compact = true
        kept = Array.new(20_000) { |i| [{i.to_s => Object.new}, i.to_s] }
        3.times { kept = kept.each_slice(2).map(&:first); GC.compact }
        print trap("USR1") { print " trapped" } && kept.size
        Process.kill("USR1", $$)
        sleep 0.05
      RUBY
      assert_equal ["rescued rescued rescued rescued 2500 trapped", 0, []], [result.out, result.status.to_i, reports]
    end
  end

  def test_a_crash_after_compaction_and_overflow_is_still_reported
    script("GC.compact\nbegin; Fixture.overflow; rescue SystemStackError; end\nCrash.null")
    assert_equal "0x10", only_crash["address"]
  end

  def test_stacks_too_deep_to_store_keep_their_root_and_their_leaf
    capture(*with_fixture, "-rrbsight", "-e", <<~RUBY, env: {"RUBY_THREAD_VM_STACK_SIZE" => "8000000"}, rlimit_core: 0)
      Rbsight.report_crashes(dir: "reports")
      def sink(depth) = depth.zero? ? sleep : sink(depth - 1)
      def dive(depth) = depth.zero? ? Crash.null : [1].each { dive(depth - 1) }
      sleeper = Thread.new { sink(20_000) }
      Thread.pass until sleeper.stop?
      dive(2500)
    RUBY
    crashed, sleeper = only_crash["threads"].map { functions(_1) }
    assert_in_order ["<main>", "Object#dive", GAP, "Object#dive", "Crash.null", "write_nowhere"], crashed
    assert_in_order ["block in <main>", "Object#sink", GAP, "Object#sink", "Kernel#sleep"], sleeper
  end

  def test_waitall_sees_no_child_and_no_sigchld_comes
    result = script(<<~RUBY)
      $stdout.sync = true
      trap("CHLD") { puts "SIGCHLD" }
      p Process.waitall
      Thread.new { Crash.without_gvl }
      loop { Process.waitall.each { puts "child" }; sleep 0.001 }
    RUBY
    assert_equal "[]\n", result.out
    assert_equal "native", only_crash["threads"][0]["state"]
  end

  def test_a_forked_child_reports_under_its_own_pid
    result = script("def work = Crash.null\nputs Process.wait(Thread.new { fork { work } }.value)")
    assert_equal [result.out.to_i, 0], [only_crash["pid"], result.status.to_i]
    assert_in_order ["Object#work", "Crash.null", "write_nowhere"], functions(only_crash["threads"][0])
  end

  def test_threads_that_crash_together_leave_one_report
    assert script("Array.new(4) { Thread.new { Crash.without_gvl } }.each(&:join)").status.signaled?
    assert_equal "write_nowhere", functions(only_crash["threads"][0]).last
  end

  def test_a_signal_from_outside_names_its_sender
    result = script("spawn('sh', '-c', 'echo $$; kill -ABRT $PPID'); sleep")
    assert_equal Signal.list["ABRT"], result.status.termsig
    assert_equal [nil, "sent by process #{result.out.to_i}"], only_crash.values_at("address", "cause")
  end

  def test_handlers_that_recover_keep_working_and_leave_no_report
    start = <<~RUBY
      Fixture.guard
      trap("ABRT") { print "trapped" }
      Rbsight.report_crashes(dir: ENV["REPORTS"])
      100.times { Fixture.touch_guard }
      Process.kill("ABRT", $$)
      sleep 0.05
    RUBY
    result = crash("-rrbsight", "-e", start)
    assert_equal ["trapped", 0, []], [result.out, result.status.to_i, reports]
    crash("-rrbsight", "-e", "#{start}Crash.abort")
    assert_equal "SIGABRT", only_crash["signal"]
  end

  def test_no_free_descriptor_and_no_standard_streams
    script(<<~RUBY)
      [$stdin, $stdout].each { IO.for_fd(_1.fileno).close }
      Process.setrlimit(:NOFILE, 32)
      files = []
      begin; loop { files << File.open(File::NULL) }; rescue Errno::EMFILE; end
      Crash.null
    RUBY
    assert_equal "write_nowhere", functions(only_crash["threads"][0]).last
  end

  def test_a_directory_that_has_gone_is_told_and_the_crash_goes_on
    result = script("Dir.rmdir(ENV['REPORTS']); Crash.null")
    assert result.status.signaled?
    assert_match(/\Arbsight: .*reports.*No such file.*\[BUG\] Segmentation fault/m, result.err.scrub)
  end

  def test_a_directory_that_cannot_be_is_refused_at_once
    result = script("puts :started", reports: "#{write_file("file", "")}/reports")
    assert_equal ["", 1], [result.out, result.status.exitstatus]
    assert_match(/cannot write crash reports in/, result.err)
  end
end
