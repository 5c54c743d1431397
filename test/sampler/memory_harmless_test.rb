# frozen_string_literal: true

require_relative "memory_helper"

class MemoryHarmlessTest < MemoryTest
  ZOO = <<~RUBY
    Pair = Struct.new(:left, :right)
    def zoo(i)
      [Class.new { define_method(:value) { i } }.new, Module.new, Pair.new(i, "x" * 700), /a\#{i}/.match("a\#{i}"), 2**200 + i,
        (1..20).to_h { [_1, i] }, :"name\#{i}", Rational(i, 7), Time.now, Fiber.new { i }.tap(&:resume), eval("-> { \#{i} }"),
        Object.new.tap { _1.instance_variable_set(:"@v\#{i}", i) }, "s".dup.tap { _1.instance_variable_set(:@v, i) }, File.open(__FILE__) { _1 }]
    end
  RUBY

  def test_every_kind_of_object_under_gc_stress
    profile("#{ZOO}; GC.stress = 1; $kept = Array.new(4) { zoo(_1) }; GC.stress = false", "--heap", "--alloc=1")

    assert_operator under("Object#zoo", "heap-objects"), :>, 50
  end

  def test_every_kind_of_object_under_compaction_with_threads
    [%w[--heap], %w[--heap --alloc=1]].each do |options|
      profile(<<~RUBY, *options, ruby: jit_flags.first(1))
        #{ZOO}
        GC.auto_compact = true
        $kept = []
        Array.new(2) { Thread.new { 600.times { |i| $kept[i % 200] = zoo(i); GC.start(immediate_mark: false, immediate_sweep: false) if i % 100 == 0; Thread.pass } } }.each(&:join)
        GC.compact
      RUBY

      assert_operator under("Object#zoo", "heap-objects"), :>, 1000
      # A name can be on the move each time that the collector tries to read it.
      assert_operator under("(unknown)", "alloc-objects"), :<=, under("Object#zoo", "alloc-objects") / 100
      assert_empty report["notes"].grep(/missing/)
    end
  end

  def test_a_forked_child_reports_only_its_own_objects
    pids = profile(<<~RUBY, "--heap", "--alloc=1")
      def things(count) = Array.new(count) { Object.allocate }
      $kept = [things(300)]
      child = fork { $kept << things(20); GC.compact }
      system("true")
      abort "the child failed" unless Process.wait2(child).last.success?
      tell([Process.pid, child])
    RUBY

    %w[allocations heap].each do |section|
      assert_equal [300, 20], pids.map { sites(section, "--pid", _1.to_s).dig(%w[Object#things Object], "objects") }
    end
  end

  RACTORS = <<~RUBY
    def ractors
      3.times.sum { value_of_only(Ractor.new(20_000, name: "worker") { |count| Array.new(count, &:to_s).size }) }
    end
  RUBY

  def test_the_first_ractor_switches_memory_off_and_nothing_else
    sum = profile(<<~RUBY, "--heap", "--alloc=1")
      #{RACTORS}
      def things = Array.new(300) { Object.allocate }
      def afterwards = burn(0.1)
      $kept = things
      sum = Array.new(3) { ractors.tap { GC.start } }.sum
      afterwards
      tell([sum])
    RUBY

    assert_equal [180_000], sum
    assert_equal [300, 300], %w[allocations heap].map { sites(_1).dig(%w[Object#things Object], "objects") }
    assert_equal 1, report["notes"].grep(/Memory is not profiled once a Ractor has been made/).size
    assert_close 0.1, seconds(stacks, "Object#afterwards")
  end

  def test_a_ractor_that_is_running_keeps_memory_off
    run_with_api(<<~RUBY)
      waiting = Ractor.new { Ractor.receive }
      Rbsight.profile(out: "#{RECORDING}", heap: true) { 50_000.times(&:to_s) }
      waiting.send(:done)
    RUBY

    assert_equal 1, report["notes"].grep(/Memory is not profiled once a Ractor has been made/).size
  end

  # Freeing it switches off all hooks on Ruby 3, after which a followed address could be anything's.
  def test_a_ractor_that_ended_before_the_session_and_is_freed_during_it
    run_with_api(<<~RUBY)
      #{RACTORS}
      GC.disable
      Thread.new { ractors }.join
      def things = Array.new(5000) { Object.allocate }
      Rbsight.profile(out: "#{RECORDING}", heap: true, alloc: 1) do
        GC.enable
        6.times { things.tap { GC.start }.clear }
        GC.start
      end
    RUBY

    assert_operator under("Object#things", "heap-objects"), :<, 100
    assert under("Object#things", "alloc-objects") >= 30_000 || report["notes"].grep(/Ractor/).any?, "a loss has no note"
  end

  def test_no_gc_is_started
    counts = profile(<<~RUBY, "--heap")
      kept = Array.new(3000) { "x" * 1000 }
      GC.start(full_mark: false)
      before = GC.count
      17.times { sleep 0.1 }
      tell([before, GC.count, kept.size])
    RUBY

    assert_equal counts[0], counts[1]
  end

  def test_yjit_keeps_its_code_while_a_tracepoint_is_on
    skip "only Ruby 3.1's YJIT would drop it" if ruby_at_least?("3.2") || jit_flags.empty?
    blocks = profile(<<~RUBY, "--alloc", ruby: %w[--yjit --yjit-call-threshold=10])
      TracePoint.new(:class) {}.enable
      def compiled = 1 + 2
      20.times { compiled }
      13.times { 100_000.times { [_1] } && sleep(0.1) }
      tell(RubyVM::YJIT.blocks_for(RubyVM::InstructionSequence.of(method(:compiled))).size)
    RUBY

    assert_operator blocks, :>, 0
  end

  def test_objectspace_tracing_sees_every_allocation_beside_us
    missed = profile(<<~RUBY, "--heap")
      require "objspace"
      missed = Array.new(10) do
        300_000.times { Object.allocate }
        ObjectSpace.trace_object_allocations { Array.new(10_000) { Object.allocate }.count { !ObjectSpace.allocation_sourceline(_1) } }
      end
      tell(missed.uniq)
    RUBY

    assert_equal [0], missed
  end

  def test_a_failure_to_set_up_is_a_note_and_not_an_exception
    run_with_api(<<~RUBY)
      Ractor.freeze
      Rbsight.profile(out: "#{RECORDING}", heap: true) { 1000.times(&:to_s) }
    RUBY

    assert_equal 1, report["notes"].grep(/Memory is not profiled/).size
  end
end
