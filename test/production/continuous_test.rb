# frozen_string_literal: true

require_relative "production_helper"

class ContinuousTest < ProductionTest
  # With a budget, a slow run would sink to 10 Hz, where one sample is a sixth of what is measured here.
  def test_periods_lose_nothing_of_a_process_and_its_forks
    spent = JSON.parse(script(<<~RUBY).out)
      Rbsight.continuous(dir: "profiles", period: 1, budget: 0)
      def parent = 300.times { Rbsight.request(job: "a") { spin 0.002 } }
      def child = spin(0.4)
      Process.wait(fork { child })
      before = cpu
      parent
      puts cpu - before
      await { Dir["profiles/*-\#{Process.pid}-*"].size >= 3 }
    RUBY
    report = report_json(merged)
    assert_equal [true, true], report["processes"].map { _1["finished"] }
    assert_equal 300, label_group(report, "job", "a")["requests"]
    assert_in_epsilon spent * 1e6, cpu_us(merged, "Object#parent"), 0.15
    assert_in_epsilon 0.4e6, cpu_us(merged, "Object#child"), 0.15
    assert_in_delta report["cpu_seconds"], recordings.sum { report_json(_1)["cpu_seconds"] }, 0.001
    assert_in_delta Time.now.to_f, Time.utc(*File.basename(recordings.last).unpack("a4a2a2xa2a2a2")).to_f, 120
  end

  def test_a_stop_in_the_middle_of_resume_leaves_nothing_running
    assert_equal "[false, true]", script(<<~RUBY).out
      continuous = Rbsight.continuous(dir: "profiles", paused: true)
      TracePoint.new(:c_return) { Thread.new { continuous.stop }.join if _1.method_id == :subscribe_periods }.enable { continuous.resume }
      print [continuous.recording?, Rbsight.continuous(dir: "profiles")&.recording?]
    RUBY
  end

  def test_a_child_forked_in_the_middle_of_a_start_can_start_its_own
    assert_equal "true", script(<<~RUBY).out
      forking = -> { Process.wait(fork { print Rbsight.continuous(dir: "profiles")&.recording? }) }
      TracePoint.new(:c_return) { Thread.new(&forking).join if _1.method_id == :plan_periods }
        .enable(target_thread: Thread.current) { Rbsight.continuous(dir: "profiles") }
    RUBY
  end

  def test_the_directory_stays_bounded_across_restarts_and_keeps_other_files
    write_file("profiles/mine.rbsight", "x" * 100_000)
    2.times { script('Rbsight.continuous(dir: "profiles", max_size: "64KB").then { |it| 30.times { it.pause.resume } }') }
    assert_equal 100_000, File.size(path("profiles/mine.rbsight"))
    assert_includes 8..16, recordings.size - 1
  end

  def test_the_directory_stays_bounded_when_no_process_ends_a_period
    FileUtils.mkdir(path("profiles"))
    old = Array.new(10) { write_file("profiles/20200101T00000#{_1}.000Z-host-1-1.rbsight", "x" * 20_000) }
    script('Rbsight.continuous(dir: "profiles", max_size: "64KB"); exit!(0)')
    assert_equal old.last(2), recordings & old
  end

  def test_a_large_period_ends_early_and_merging_loses_no_stack
    script(<<~RUBY)
      Rbsight.continuous(dir: "profiles", period: 3600, max_size: "800KB", alloc: 1)
      4000.times { send(eval("def m\#{_1}_\#{Random.bytes(8).unpack1("H*")} = Object.new")) }
      await { Dir["profiles/*"].size > 1 }
    RUBY
    apart = recordings.map { collapsed(_1, "--metric", "alloc-objects") }.inject { _1.merge(_2) { |_, one, other| one + other } }
    assert_equal 4000, apart.keys.flatten.grep(/#m\d+_/).uniq.size
    assert_equal apart, collapsed(merged, "--metric", "alloc-objects")
  end

  def test_a_request_gives_its_value_in_any_ractor_and_with_nothing_recording
    assert_equal "[1, 2]", script(<<~RUBY).out
      first = Rbsight.request(job: "a") { 1 }
      Rbsight.continuous(dir: "profiles")
      ractor = Ractor.new { Rbsight.request(job: "a") { 2 } }
      print [first, ractor.respond_to?(:take) ? ractor.take : ractor.value]
    RUBY
  end

  def test_the_budget_lowers_the_rate_and_the_total_stays_right
    rate, spent = JSON.parse(script(<<~RUBY).out)
      continuous = Rbsight.continuous(dir: "profiles", period: 1, rate: 200, budget: 0.001)
      define_method(:work) { spin(0.05) until continuous.stats[:rate] <= 50; spin(0.5) }
      before = cpu
      work
      puts [continuous.stats[:rate], cpu - before].to_json
    RUBY
    assert_includes 10..50, rate
    assert_in_epsilon spent, report_json(merged)["cpu_seconds"], 0.05
    assert_match(/budget lowered/, rbsight!("report", merged).out)
  end

  def test_longer_waits_are_still_counted_one_by_one_at_the_lowest_rate
    skip "Ruby 3.1 has no GVL hooks" unless ruby_at_least?("3.2")
    script(<<~RUBY)
      Rbsight.continuous(dir: "profiles", period: 1, rate: 10, budget: 0.0001)
      spin(0.05) while Dir["profiles/*.rbsight"].size < 5
      20.times { Rbsight.label(step: "call") { sleep 0.03 }; sleep 0.03 }
    RUBY
    assert_equal 20, report_json(merged, "--label", "step=call")["processes"].sum { _1["waits"] }
  end

  def test_a_budget_that_cannot_be_kept_is_said_so
    script(<<~RUBY)
      Rbsight.continuous(dir: "profiles", period: 1, rate: 10, budget: 0.0001)
      spin(0.05) while Dir["profiles/*.rbsight"].size < 5
    RUBY
    assert_match(/cost more than its budget/, report_json(merged)["notes"].join)
  end

  def test_a_signal_starts_and_stops_it
    result = script(<<~RUBY, env: {"RBSIGHT_SIGNAL" => "SIGUSR2", "RBSIGHT_DIR" => "profiles"})
      require "rbsight/auto"
      Module.prepend(Module.new { def const_added(_) = Mutex.new.synchronize {} })
      def toggle = Rbsight::Continuous.current.then { |it| was = it.recording?; Process.kill("USR2", $$); await { it.recording? != was } }
      def off = spin(0.1)
      def on = spin(0.2)
      off; toggle; on; toggle; off
    RUBY
    assert_equal 2, result.err.lines.size
    assert_operator cpu_us(merged, "Object#on"), :>, 0
    assert_equal 0, cpu_us(merged, "Object#off")
    assert_empty Dir[path("script*.rbsight")]
  end

  def test_a_killed_process_and_a_daemon_leave_readable_files
    script(<<~RUBY)
      Process.wait(fork { Rbsight.continuous(dir: "profiles"); spin 0.01 until Dir["profiles/*"].sum { File.size(_1) } > 450; Process.kill("KILL", $$) })
      Rbsight.continuous(dir: "profiles")
      Process.daemon(false, true)
      def daemon = spin(0.2)
      daemon
    RUBY
    assert_equal 3, recordings.each { report_json(_1) }.size
    assert_operator cpu_us(merged, "Object#daemon"), :>, 0
  end

  def test_it_goes_on_once_the_directory_can_be_written_again
    result = script(<<~RUBY)
      continuous = Rbsight.continuous(dir: "profiles", period: 1, budget: 0)
      File.rename("profiles", "old")
      File.write("profiles", "")
      await { continuous.stats[:rate] == 0 }
      sleep 1.2
      File.unlink("profiles")
      await { continuous.stats[:rate] > 0 }
      def later = spin(0.2)
      later
    RUBY
    assert_match(/\Arbsight: the recording pauses.*Not a directory\n\z/, result.err)
    assert_operator cpu_us(merged, "Object#later"), :>, 0
  end

  def test_a_child_that_is_forked_during_a_failure_goes_on_as_well
    result = script(<<~RUBY)
      continuous = Rbsight.continuous(dir: "profiles", period: 1, budget: 0)
      File.rename("profiles", "old")
      File.write("profiles", "")
      await { continuous.stats[:rate] == 0 }
      def later = spin(0.2)
      Process.wait(fork do
        File.unlink("profiles")
        await { continuous.stats[:rate] > 0 }
        later
      end)
    RUBY
    assert_equal 1, result.err.lines.size, result.err
    assert_operator cpu_us(merged, "Object#later"), :>, 0
  end

  def test_the_heap_of_a_period_has_the_objects_of_earlier_ones
    script(<<~RUBY)
      Rbsight.continuous(dir: "profiles", period: 1, heap: true, alloc: 10)
      def leak = Array.new(20_000) { Object.new }
      $kept = leak
      GC.start
      Dir["profiles/*"].size.then { |files| await { Dir["profiles/*"].size > files } }
    RUBY
    assert_in_epsilon 20_000, total_under(collapsed(recordings.last, "--metric", "heap-objects"), "Object#leak"), 0.2
  end

  # bench/memory.rb holds the estimates to a tighter bound, in runs that are long enough for it.
  def test_allocations_are_sampled_sparsely_unless_another_session_asks
    objects = script(<<~RUBY).out.to_i
      def steady = 10_000.times { Object.allocate }
      def brief = 20_000.times { Object.allocate }
      Rbsight.continuous(dir: "profiles", heap: true, budget: 0)
      stop = cpu + 1.5
      puts (1..).find { steady && cpu > stop } * 10_000
      Rbsight.profile(out: "brief.rbsight", alloc: true) { brief }
    RUBY
    steady, brief = {merged => "Object#steady", "brief.rbsight" => "Object#brief"}.map do |file, name|
      # A missed window may be a site of its own, of the class (unknown).
      sites = report_json(file)["allocations"]["sites"].select { _1["function"] == name }
      %w[objects samples].to_h { |key| [key, sites.sum { _1[key] }] }
    end
    assert_in_delta 1, steady["objects"].fdiv(objects), 0.5
    assert_in_delta 1, brief["objects"].fdiv(20_000), 0.5
    assert_operator brief["samples"].fdiv(brief["objects"]), :>, 10 * steady["samples"].fdiv(steady["objects"])
  end

  def test_a_bad_setting_gives_one_warning_and_the_program_goes_on
    write_file("file", "")
    {
      {"RBSIGHT_PERIOD" => "soon"} => "RBSIGHT_PERIOD takes seconds", {"RBSIGHT_MAX_SIZE" => "3"} => "at least 64KB",
      {"RBSIGHT_RATE" => "-1"} => "RBSIGHT_RATE takes", {"RBSIGHT_BUDGET" => "\xff"} => "RBSIGHT_BUDGET takes",
      {"RBSIGHT_DIR" => "file/below"} => "Not a directory", {"RBSIGHT_SIGNAL" => "KILL"} => "RBSIGHT_SIGNAL takes",
      {"RBSIGHT_SIGNAL" => "USR1"} => "already uses SIGUSR1", {"RBSIGHT_SLOW" => "x"} => "RBSIGHT_SLOW takes seconds",
      {"RBSIGHT_PUSH" => "graphite=http://me:hunter2@127.0.0.1"} => "not pushed"
    }.each do |env, warning|
      result = script('trap("USR1") {}; require "rbsight/auto"; require "rbsight/rack"; print "booted"', env: {"RBSIGHT_DIR" => "profiles", **env})
      assert_equal ["booted", 1], [result.out, result.err.lines.size], result.err
      assert_includes result.err, warning
      refute_includes result.err, "hunter2"
    end
    assert_match(/unknown option :peroid/, script("abort if Rbsight.continuous(peroid: 5)").err)
  end

  def test_of_two_threads_that_start_it_at_once_the_first_keeps_its_settings
    result = script(<<~RUBY)
      overtaken = Object.new
      def overtaken.to_path = Thread.new { Rbsight.continuous(dir: "profiles", period: 1) }.join.then { "second" }
      abort if Rbsight.continuous(dir: overtaken)
      await { Dir["*/*.rbsight"].size > 1 }
    RUBY
    assert_includes result.err, "another thread has just started it"
    assert_equal recordings, recordings("*")
  end

  def test_keeping_slow_requests_heeds_no_signals
    script('require "rbsight/rack"; Rbsight.request(job: "a") { spin 0.02 }', env: {"RBSIGHT_SLOW" => "0", "RBSIGHT_NO_SIGNALS" => "1"})
    assert_includes rbsight!("report", recordings("tmp/rbsight/slow").fetch(0)).out, "Without signals"
  end

  def test_slow_requests_are_kept_at_a_limited_rate_and_hold_only_their_own_work
    script(<<~RUBY)
      def fast = spin(0.001)
      def crawl = spin(0.15)
      def other = spin(0.3)
      Rbsight.keep_slow(over: 3600, dir: "profiles")
      Rbsight.request(job: "Fast") { fast }
      Rbsight.keep_slow(over: 0.1, per_minute: 2, dir: "profiles")
      thread = Thread.new { other }
      3.times { Rbsight.label(job: "Before") { spin 0.03 }; Rbsight.request(job: "../Crawl") { crawl } }
      thread.join
    RUBY
    assert_equal 2, recordings.size
    recordings.each do |recording|
      assert_match(/\d-Crawl\.rbsight\z/, recording)
      assert_in_epsilon 0.15e6, cpu_us(recording, "Object#crawl"), 0.25
      assert_equal 0, cpu_us(recording, "Object#other")
      assert_equal [["../Crawl", 1]], report_json(recording)["labels"].map { _1.values_at("value", "requests") }
    end
  end
end
