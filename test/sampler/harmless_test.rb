# frozen_string_literal: true

require_relative "sampler_helper"

class HarmlessTest < SamplerTest
  def assert_unchanged(program, *options)
    plain = capture(*ruby_command(program))
    profiled = run_profiled(program, "-r", "1000", *options)
    same = ->(result) { [result.out, result.err.gsub(/0x\h+/, ""), result.status.exitstatus, result.status.termsig] }
    assert_equal same[plain], same[profiled]
    plain
  end

  def test_no_system_call_is_interrupted
    [[], ["--no-signals"]].each do |options|
      truth = profile(<<~RUBY, "-r", "5000", *options)
        interrupted = Array.new(2) do
          Thread.new { 100.times.count { burn(0.001); Naive.doze_with_gvl(0.001) | Naive.doze_without_gvl(0.001) } }
        end
        tell(interrupted: interrupted.sum(&:value))
      RUBY
      assert_equal 0, truth["interrupted"]
    end
  end

  def test_no_signals_means_no_handler_and_no_timer
    facts = "tell(caught: File.read('/proc/self/status')[/^SigCgt:\\s*(\\h+)/, 1].hex >> 33, timers: File.read('/proc/self/timers').scan(/^ID/).size)"
    skip "this kernel does not list timers" unless File.exist?("/proc/self/timers")
    assert_equal told(capture(*ruby_command(facts))), profile(facts, "--no-signals")
  end

  def test_the_program_sees_no_thread_child_or_ancestor_of_ours
    assert_unchanged(<<~RUBY)
      burn(0.05)
      p Thread.list.size, Process.waitall, Object.ancestors, Thread.current.keys, Thread.current.instance_variables
      p Object.new.respond_to?(:exec), method(:exit!).owner, $!, srand.class
    RUBY
  end

  # The Integers of the wide frames land where the blocks' envs were.
  def test_a_continuation_may_overwrite_the_stack_under_a_sample
    assert_unchanged(<<~'RUBY')
      $VERBOSE = nil
      require "continuation"
      eval "def wide; #{(1..3000).map { "local#{_1} = #{_1 * 4}" }.join(";")}; yield; end"
      def nested(depth, &block) = depth.zero? ? yield : [1].each { nested(depth - 1, &block) }
      way_back, jumps = nil, 0
      wide { wide { wide { callcc { way_back = _1 } } } }
      nested(10) { way_back.call } if (jumps += 1) < 50_000
      p jumps
    RUBY
  end

  def test_signal_handlers_are_kept
    assert_unchanged(<<~RUBY)
      seen = []
      %w[PROF ALRM USR1 URG].each { |name| p trap(name) { seen << name } }
      burn(0.2)
      Process.kill("PROF", $$)
      sleep 0.01 while seen.empty?
      p seen
    RUBY
  end

  def test_exit_statuses_and_messages
    ["exit 7", "abort 'no'", "exit!(9)", "exit!", "raise 'no'", "exec 'no such program'", "Process.kill('TERM', $$); sleep"].each do |ending|
      assert_unchanged("burn(0.05); at_exit { puts 'bye' }; #{ending}")
      assert_operator seconds(stacks, "Object#burn"), :>, 0.02, ending
    end
  end

  def test_ruby_still_detects_deadlocks
    plain = assert_unchanged("begin; Thread.new { Queue.new.pop }.join; rescue Exception => e; puts e.message[/.*/]; end")
    assert_match(/No live threads left/, plain.out)
  end

  def test_stack_overflows_are_still_rescued
    assert_unchanged(<<~RUBY)
      GC.disable # Ruby aborts if it needs a GC while it handles an overflow
      def down = down
      def through_c = [1].each_slice(1) { through_c }
      p 30.times.count { begin; down; rescue SystemStackError; true; end }
      p Thread.new { 10.times.count { begin; through_c; rescue SystemStackError; true; end } }.value
    RUBY
  end

  def test_interrupts_reach_the_program
    [[], ["--no-signals"]].each do |options|
      assert_unchanged(<<~RUBY, *options)
        caught = 20.times.count do |i|
          ready = Queue.new
          thread = Thread.new do
            ready << 1
            loop { eval("[1].each { Thread.pass }") }
          rescue IOError
            true
          end
          ready.pop
          thread.raise(IOError)
          thread.value
        end
        p caught
      RUBY
    end
  end

  def test_half_built_frames_give_no_impossible_stack
    [[], *jit_flags.zip].each do |flags|
      profile(<<~RUBY, ruby: flags)
        require #{workload("torn.rb").dump}
        def escape = binding && proc { 1 }
        while cpu_now < 0.7
          Torn.run(0.03, dwell: 0)
          200.times { escape.call; Fiber.new { Fiber.yield }.resume }
        end
      RUBY
      chains = stacks.transform_keys { _1.grep(/Torn\.[ab]\d/) }.reject { |chain, _| chain.empty? }
      impossible = chains.reject { |chain, _| chain.each_with_index.all? { |name, i| name == "#{chain[0].chop}#{i}" } }
      refute_empty chains
      assert_operator impossible.size, :<=, gvl_hooks? ? 1 : 4, "#{flags} #{impossible.keys}"
    end
  end

  def test_no_value_of_the_program_passes_for_a_marker_of_ours
    profile("def odd = [0, 1, 2, nil, true, :a, 0.5].each { Naive.burn_with_method_slot(_1) }; odd")
    assert_operator seconds(stacks, "Object#odd"), :>, 0.2
    assert_equal 0, total_under(stacks, "(frames omitted)")
  end

  # The variables make a write to freed memory fault.
  def test_no_signal_lands_on_the_freed_stack_of_an_ended_thread
    profile(<<~RUBY, env: {"MALLOC_MMAP_THRESHOLD_" => "8192", "MALLOC_TOP_PAD_" => "0", "MALLOC_ARENA_MAX" => "1"})
      gate = Queue.new
      Array.new(300) { Thread.new { gate.pop; burn(0.001) } }.each { gate << 1; sleep 0.0002 }.each(&:join)
      sleep 0.3
      exit(File.exist?("/proc/self/timers") ? File.read("/proc/self/timers").scan(/^signal: 33/).size <= 2 : true)
    RUBY
  end

  # A dump runs Ruby code for each reference, which must not happen under a lock of ours.
  def test_a_heap_dump_finds_nothing_held_by_us
    profile(<<~RUBY, "--no-signals", "-r", "5000")
      require "objspace"
      eval(Array.new(300) { "def m\#{_1} = sleep(0.0003); m\#{_1}" }.join(";"))
      sleep 0.25
      File.open("heap.json", "w") { ObjectSpace.dump_all(output: _1) }
    RUBY
    holders = File.foreach(path("heap.json"), mode: "rb").grep(/"struct":"rbsight/)
    assert_operator holders.size, :>=, 2
    assert_empty holders.grep(/"references"/)
  end

  def test_gc_stress
    profile("def churn = 60.times { [_1.to_s].each { |s| s * 2 } }; GC.stress = true; churn; GC.stress = false", "-r", "1000")
    assert_operator seconds(stacks("gc"), "Object#churn"), :>, 0
  end

  def test_the_gc_finds_its_invariants_kept
    profile(<<~RUBY)
      12.times { |i| eval("def m\#{i} = burn(0.02); m\#{i}"); GC.start(full_mark: false); GC.verify_internal_consistency }
      GC.verify_compaction_references(toward: :empty)
      10.times { m0 }
    RUBY
    assert_close 0.22, seconds(stacks, "Object#m0")
  end

  def test_a_program_that_closes_our_descriptor_keeps_its_own_files
    profile(<<~RUBY)
      Naive.close_descriptors(200)
      mine = File.open("mine", "w")
      mine.fcntl(0, 200)
      burn(0.1)
    RUBY
    assert_equal 0, File.size(path("mine"))
    assert_operator seconds(stacks, "Object#burn"), :>, 0.05
  end

  def test_a_file_size_limit_stops_the_recording_alone
    result = run_profiled("Process.setrlimit(:FSIZE, 10); burn(0.05); puts 'done'")
    assert_equal [0, "done\n"], [result.status.exitstatus, result.out]
    assert_match(/recording stops here.*File too large/, result.err)
  end
end
