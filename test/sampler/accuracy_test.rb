# frozen_string_literal: true

require_relative "sampler_helper"

class AccuracyTest < SamplerTest
  # The portable build promises two points.
  def share_bound
    return 0.04 unless gvl_hooks?

    portable? ? 0.02 : 0.015
  end

  # At safepoints a long C call is one sample, so the portable build needs a higher rate for as many.
  def check_split(*flags)
    truth = profile(<<~RUBY, *(%w[-r 1000] if portable?), ruby: flags)
      require #{workload("split.rb").dump}
      until TRUTH.sum { |key, seconds| key.end_with?("cpu") ? seconds : 0 } > #{gvl_hooks? ? 8.5 : 3}
        Split.run(1).each { |name, row| %i[cpu wall].each { TRUTH["\#{name}.\#{_1}"] += row[_1] } }
      end
      tell
    RUBY
    assert_operator report["samples"], :>=, 2000 if gvl_hooks?
    %w[cpu wall].each do |metric|
      expected = truth.filter_map { |key, value| [key[/\w+/], value] if key.end_with?(metric) }.to_h
      found = stacks(metric)
      measured = expected.to_h { |name, _| [name, seconds(found, "Split.#{name}")] }
      expected.each do |name, value|
        assert_in_delta value / expected.values.sum, measured[name] / measured.values.sum, share_bound,
          "#{metric} share of #{name}"
      end
      assert_close expected.values.sum, measured.values.sum, 0.03, what: metric
    end
    assert_lifetimes_add_up
  end

  def test_cpu_and_wall_shares_from_one_recording = check_split

  def test_the_same_under_yjit
    skip "this Ruby has no YJIT" unless jit_flags.include?("--yjit")
    check_split("--yjit")
  end

  def test_lines
    truth = profile(%(require #{workload("lines.rb").dump}; tell(Lines.run(5))))
    found = stacks("cpu", "--lines")
    measured = truth.to_h { |line, _| [line, seconds(found, /two_loops .*:#{line}\)/)] }
    truth.each { |line, value| assert_in_delta value / truth.values.sum, measured[line] / measured.values.sum, 0.12 }
  end

  def test_a_jit_keeps_the_method_and_guesses_no_line
    jit_flags.each do |flag|
      truth = profile(<<~RUBY, ruby: [flag])
        def hot
          x = i = 0
          x = (x * 31 + (i += 1)) & 0xffff while i < 50_000
          x
        end
        deadline = cpu_now + 0.6
        while (due = earliest(deadline))
          timed(:hot) { hot while wall_now < due }
        end
        tell
      RUBY
      found = stacks("cpu", "--lines")
      assert_close truth["hot.cpu"], seconds(found, /\AObject#hot/), 0.2, what: flag
      assert_operator seconds(found, /\AObject#hot .*:[124]\)/), :<, 0.03, flag
    end
  end

  # The clock's frame leaves a null pc where the leaf's frame goes, and ZJIT does not write over it.
  def test_a_compiled_leaf_without_a_pc_keeps_its_time
    skip "this Ruby has no ZJIT" unless jit_flags.include?("--zjit")
    profile(<<~RUBY, ruby: ["--zjit"])
      def inner(n); i = 0; i += 1 while i < n; i; end
      def outer = inner(500_000)
      deadline = cpu_now + 0.5
      while (due = earliest(deadline))
        outer while wall_now < due
      end
    RUBY
    found = stacks("cpu")
    assert_operator seconds(found, /\AObject#inner/), :>, seconds(found, /\AObject#outer/) * 0.9
    assert_operator seconds(found, /\AObject#inner/), :>, 0.25
  end

  def test_c_code_that_sleeps_with_the_gvl
    truth = profile(<<~RUBY)
      def once = timed(:once) { Naive.doze_with_gvl(0.5) }
      def often = timed(:often) { Naive.doze_with_gvl(0.003) }
      def work = timed(:work) { burn(0.003) }
      burn(0.1)
      once
      300.times { often; work }
      tell
    RUBY
    wall = stacks("wall", "--state", "ruby", "--state", "starved")
    assert_close truth["once.wall"], seconds(wall, "Object#once"), 0.05
    # On a busy machine the polls wait for a CPU too, and can put the program's own waits for one on either side.
    queued = 2 * (truth["often.wall"] + truth["work.wall"] - 1.8)
    %w[often work].each { assert_close truth["#{_1}.wall"], seconds(wall, "Object##{_1}"), 0.25, slack: queued, what: _1 }
    assert_operator seconds(stacks, "Object#once"), :<, 0.02
    assert_lifetimes_add_up
  end

  def test_c_code_without_the_gvl_is_native
    [[], ["--no-signals"]].each do |options|
      truth = profile(<<~RUBY, *options)
        def crunch = timed(:crunch) { Naive.burn_without_gvl(0.05) }
        named_thread("cruncher") { 16.times { crunch } }.join
        tell
      RUBY
      assert_close truth["crunch.cpu"], seconds(stacks("cpu", "--state", "native"), "Naive.burn_without_gvl"), what: options.inspect
      # Only Linux tells a wait for a CPU from any other.
      next if portable?

      row = thread_row("cruncher")
      assert_operator row["states"]["native"], :>, 0.85 * (row["seconds"] - row["states"].fetch("starved", 0)), row
    end
  end

  def test_without_signals_short_calls_without_the_gvl_keep_their_cpu_time
    truth = profile(<<~RUBY, "--no-signals", "-r", "100")
      def crunch = timed(:crunch) { 20.times { Naive.burn_without_gvl(0.0003) } }
      200.times { crunch; burn(0.002) }
      tell
    RUBY
    assert_close truth["crunch.cpu"], seconds(stacks, "Object#crunch"), 0.15
  end

  # No hook takes under ten nanoseconds, and each release of the GVL has three.
  def test_the_overhead_includes_the_gvl_hooks
    skip "Ruby 3.1 has no GVL hooks" unless gvl_hooks?
    profile('File.open(File::NULL, "w") { |file| 1_000_000.times { file.syswrite("x") } }', "-r", "1")
    assert_operator report["overhead_cpu_seconds"], :>, 3_000_000 * 10e-9
  end

  def test_without_signals_a_c_call_of_seconds_keeps_its_time
    truth = profile("burn(0.02); timed(:call) { Naive.doze_with_gvl(2.2) }; tell", "--no-signals")
    assert_close truth["call.wall"], seconds(stacks("wall"), "Naive.doze_with_gvl")
  end

  def test_each_state_is_told_apart
    truth = profile(<<~RUBY)
      lock = Mutex.new
      queue = Queue.new
      reader, writer = IO.pipe
      def hold(lock) = lock.synchronize { yield; sleep 0.6 }
      threads = []
      hold(lock) do
        threads << named_thread("lock") { timed(:lock) { lock.synchronize {} } }
        threads << named_thread("io") { timed(:io) { reader.read(1) } }
        threads << named_thread("idle") { timed(:idle) { queue.pop } }
      end
      writer << "x"
      queue << 1
      threads.each(&:join)
      tell
    RUBY
    rows = report["threads"]
    %w[lock io idle].each { assert_close truth["#{_1}.wall"], thread_row(_1, rows)["states"].fetch(_1), slack: 0.1 }
    assert_lifetimes_add_up(rows)
  end

  def test_gvl_waits_are_charged_to_the_holders_code
    truth = profile(<<~RUBY)
      def hog = burn(0.01)
      def query = timed(:query) { IO.select(nil, nil, nil, 0.01) }
      done = false
      named_thread("hog") { hog until done }
      named_thread("victim") { 10.times { query } }.join
      done = true
      tell
    RUBY
    waited = seconds(stacks("gvl-wait"), "Object#query")
    assert_close truth["query.wall"] - 0.1, waited, 0.15
    assert_operator seconds(stacks("gvl-caused"), "Object#hog"), :>, 0.9 * waited
    assert_in_delta 11, thread_row("victim")["gvl_waits"], 3
  end

  def test_waits_are_counted_by_site_and_quick_releases_are_none
    profile(<<~RUBY)
      def many = 500.times { IO.select(nil, nil, nil, 0.001) }
      def few = 5.times { IO.select(nil, nil, nil, 0.1) }
      def quick = File.open("/dev/null", "w") { |file| 20_000.times { file.syswrite("x") } }
      many
      few
      quick
    RUBY
    waits = stacks("waits")
    assert_in_delta 500, total_under(waits, "Object#many"), 50
    assert_in_delta 5, total_under(waits, "Object#few"), gvl_hooks? ? 0 : 1
    assert_operator total_under(waits, "Object#quick"), :<, 1000
  end

  def test_a_long_wait_for_a_lock_is_not_charged_with_the_short_waits_before_it
    profile(<<~RUBY)
      LOCK = Mutex.new
      def quick = 30.times { IO.select(nil, nil, nil, 0.00005) }
      def queue_up = LOCK.synchronize {}
      5.times do
        LOCK.synchronize { Thread.new { sleep 0.04; quick; queue_up }.tap { sleep 0.25 } }.join
      end
    RUBY
    assert_includes 4..6, total_under(stacks("waits"), "Object#queue_up")
  end

  def test_a_flood_of_waits_is_thinned_and_still_adds_up
    profile(%(require #{workload("gvl_pingpong.rb").dump}; GvlPingpong.run(0.5)))
    assert_equal 0, report["lost_samples"]
    assert_lifetimes_add_up
    assert_operator File.size(path(RECORDING)), :<, 100_000 + 100_000 * report["seconds"]
  end

  def test_gc_time_and_pauses
    [[], ["--no-signals"]].each do |options|
      truth = profile(<<~RUBY, *options)
        HEAP = Array.new(200_000) { [_1.to_s] }
        def collect = timed(:gc) { GC.start }
        runs = 0
        (collect; runs += 1; burn(0.01)) while TRUTH["gc.cpu"] < 0.5
        tell(TRUTH.merge(runs: runs, count: GC.count))
      RUBY
      assert_close truth["gc.cpu"], seconds(stacks("cpu", "--state", "gc"), "Object#collect"), 0.2 if options.empty?
      assert_operator stacks("cpu", "--state", "gc").values.sum / 1e6, :>, 0.7 * truth["gc.cpu"], options
      gc = report["gc"]
      assert_includes truth["runs"]..truth["count"], gc["runs"], gc
      assert_equal "method", gc["causes"].max_by(&:last).first, gc
      assert_operator gc["mark_seconds"], :>, gc["sweep_seconds"], gc
    end
  end

  def test_marking_what_a_global_variable_holds_is_not_taken_for_sweeping
    run_with_api(<<~RUBY)
      $heap = Array.new(300_000) { [_1.to_s] }
      GC.start
      Rbsight.profile(out: #{RECORDING.dump}) { 10.times { GC.start } }
    RUBY
    gc = report["gc"]
    # Pauses are timed on the wall clock, so the time that the thread waited for a CPU may be in either kind.
    starved = thread_row("main")["states"].fetch("starved", 0)
    assert_operator gc["mark_seconds"], :>, (ruby_at_least?("3.3") ? 2 : 5) * (gc["sweep_seconds"] - starved), gc
    assert_operator gc["mark_seconds"], :>, 0.5 * report["processes"].first["cpu_seconds"], gc
  end

  def test_a_report_says_when_ruby_does_not_time_its_gc
    [true, false].each do |measured|
      profile("heap = Array.new(300_000) { [_1.to_s] }; GC.measure_total_time = #{measured}; 8.times { GC.start }; heap.clear")
      assert_equal !measured && !ruby_at_least?("3.3"), report["notes"].any?(/measure_total_time/), measured
    end
  end

  def test_rates_are_delivered
    [100, 250].each do |rate|
      profile("burn(1)", "-r", rate.to_s)
      assert_operator report["actual_rate"], :>=, 0.85 * rate
      # A thread that shares its CPU meets a tick in each turn, however short.
      assert_operator report["actual_rate"] * report["cpu_seconds"] / report["seconds"], :<=, 1.15 * rate
    end
  end

  # How much of it a busy machine delivers is a matter for the benchmark.
  def test_a_rate_above_the_tick_keeps_c_methods_as_leaves
    truth = profile(<<~RUBY, "-r", "1000")
      1000.times { timed(:c) { Naive.burn_with_gvl(0.0005) }; timed(:ruby) { burn(0.0005) } }
      tell
    RUBY
    assert_operator report["actual_rate"], :>, 400
    assert_close truth["c.cpu"], seconds(stacks, "Naive.burn_with_gvl"), 0.3
  end

  def test_a_rate_above_the_tick_does_not_favour_tiny_c_methods
    profile(%(require #{workload("cpu_deep.rb").dump}; CpuDeep.run(0.05) while cpu_now < 0.5), "-r", "1000")
    assert_operator total_under(stacks, "Symbol#length"), :<, stacks.values.sum * 0.2
  end

  def test_the_cpu_total_is_the_kernels
    profile("Array.new(40) { Thread.new { burn(0.002); sleep 0.01 } }.each(&:join); burn(0.8)")
    process = report["processes"].first
    assert_close process["kernel_cpu_seconds"] - process["overhead_cpu_seconds"], process["cpu_seconds"], 0.05, slack: 0
  end
end
