# frozen_string_literal: true

require_relative "sampler_helper"

class SessionsTest < SamplerTest
  def test_sessions_overlap_and_nest
    run_with_api(<<~RUBY)
      %w[a b c d].each { |name| Object.class_eval("def \#{name} = (burn(0.1); sleep 0.05)") }
      first = Rbsight.start(out: "first.rbsight", rate: 100)
      a
      second = Rbsight.start(out: "second.rbsight", rate: 1000, timeline: true)
      b
      Rbsight.profile(out: "third.rbsight") { c }
      first.stop
      d
      second.stop
    RUBY
    {"first" => %w[a b c], "second" => %w[b c d], "third" => %w[c]}.each do |name, methods|
      file = "#{name}.rbsight"
      assert_equal methods, %w[a b c d].select { total_under(stacks("wall", file: file), "Object##{_1}") > 0 }
      assert_close 0.1 * methods.size, stacks(file: file).values.sum / 1e6
      assert_lifetimes_add_up report(file: file)["threads"]
    end
  end

  def test_each_job_profiles_its_own_thread
    run_with_api(<<~RUBY)
      Array.new(8) do |i|
        Object.class_eval("def job\#{i} = 5.times { burn(0.01); sleep 0.01 }")
        named_thread("job\#{i}") { Rbsight.profile(out: "\#{i}.rbsight", threads: [Thread.current]) { send("job\#{i}") } }
      end.each(&:join)
    RUBY
    8.times do |i|
      assert_equal ["job#{i}"], report(file: "#{i}.rbsight")["threads"].map { _1["name"] }
      assert_equal ["Object#job#{i}"], stacks("wall", file: "#{i}.rbsight").keys.flatten.grep(/\AObject#job/).uniq
    end
  end

  def test_a_session_may_start_while_the_first_is_still_checking_the_layout
    truth = run_with_api(<<~RUBY)
      def job = burn(0.1)
      jobs = []
      switch = TracePoint.new(:c_call) do |call|
        next unless call.method_id == :apply && jobs.empty?
        jobs << :started
        Thread.new { Rbsight.profile(out: #{RECORDING.dump}) { job } }.join
      end
      switch.enable { Rbsight.profile(out: "first.rbsight") { job } }
      tell(jobs: jobs.size)
    RUBY
    assert_equal 1, truth["jobs"]
    [RECORDING, "first.rbsight"].each { assert_operator seconds(stacks(file: _1), "Object#job"), :>, 0 }
  end

  def test_each_start_begins_clean_and_each_stop_leaves_nothing
    truth = run_with_api(<<~RUBY)
      def earlier = burn(0.001)
      def last = burn(0.1)
      count = -> { [Dir.children("/proc/self/fd").size, Dir.children("/proc/self/task").size] }
      Thread.new { loop { sleep 0.001 } }
      sleep 0.05
      before = count.call
      100.times { Rbsight.profile(out: "earlier.rbsight", rate: 5000, no_signals: _1.odd?) { earlier } }
      Rbsight.profile(out: #{RECORDING.dump}) { last }
      burn(0.05)
      tell(before: before, after: count.call)
    RUBY
    assert_equal truth["before"], truth["after"]
    assert_equal 0, total_under(stacks("wall"), "Object#earlier")
    assert_close 0.1, seconds(stacks, "Object#last")
  end

  def test_many_short_sessions_need_no_more_memory_than_a_few
    truth = run_with_api(<<~RUBY)
      def megabytes = File.read("/proc/self/status")[/VmRSS:\\s*(\\d+)/, 1].to_i / 1024
      def labels(prefix) = %i[a b c d e f g h].to_h { [_1, "\#{prefix}\#{_1}".ljust(200, "x")] }
      def job(id) = Rbsight.profile(out: File::NULL) { 200.times { |i| Rbsight.request(**labels("\#{id}-\#{i}")) {} } }
      def last = burn(0.1)
      100.times { job(_1) }
      before = megabytes
      250.times { job(100 + _1) }
      grown = megabytes - before
      Rbsight.profile(out: #{RECORDING.dump}) { last }
      tell(grown: grown)
    RUBY
    assert_operator truth["grown"], :<, 50 # the labels take 80 MB
    assert_close 0.1, seconds(stacks, "Object#last")
  end

  def test_a_conflict_is_refused_and_the_first_session_goes_on
    truth = run_with_api(<<~RUBY)
      Rbsight.profile(out: #{RECORDING.dump}) do
        Rbsight.start(no_signals: true)
      rescue Rbsight::Error => error
        burn(0.1)
        tell(message: error.message)
      end
    RUBY
    assert_match(/another session is sampling with signals/, truth["message"])
    assert_close 0.1, seconds(stacks, "Object#burn")
  end

  def test_the_vm_ends_while_threads_are_sampled
    5.times do
      result = run_profiled("4.times { Thread.new { loop { burn(0.001); Naive.burn_without_gvl(0.001) } } }; sleep 0.05; exit 3", "-r", "5000")
      assert_equal [3, ""], [result.status.exitstatus, result.err]
    end
  end

  def test_the_timeline_has_every_spell_with_its_native_thread
    truth = profile(<<~RUBY, "--timeline")
      tid = named_thread("worker") { 20.times { burn(0.01); sleep 0.03 }; File.basename(File.readlink("/proc/thread-self")).to_i }.value
      tell(tid: tid)
    RUBY
    spells = capture!(File.join(ROOT, "build/test/programs/list_spells"), RECORDING, "worker").out.lines.map { _1.split }
    assert_in_delta 20, spells.chunk(&:first).count { |activity, _| activity == "blocked" }, gvl_hooks? ? 0 : 3
    assert_equal [truth["tid"]], spells.select { _1[0] == "holding" }.map { _1[3].to_i }.uniq
    spells.each_cons(2) { |a, b| assert_equal a[1].to_i + a[2].to_i, b[1].to_i }
    assert_close thread_row("worker")["seconds"], spells.sum { _1[2].to_i } / 1e9, 0.02, slack: 0.002
  end
end
