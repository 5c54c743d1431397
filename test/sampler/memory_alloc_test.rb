# frozen_string_literal: true

require_relative "memory_helper"

class MemoryAllocTest < MemoryTest
  def test_short_forks_count_all_their_objects
    profile("def make = 100_000.times { Object.new }; 500.times { Process.wait(fork { make; exit! }) }", "--alloc")

    # A fork's estimate varies by up to 9% on a busy machine, so that of so many by 0.4%.
    assert_in_epsilon 50_000_000, under("Object#make", "alloc-objects"), 0.02
  end

  def test_naming_frames_without_signals_is_not_the_programs_allocation
    profile(<<~RUBY, "--alloc=1", "--no-signals")
      def spin(depth) = depth.zero? ? 3_000_000.times { nil } : spin(depth - 1)
      spin(100)
    RUBY
    assert_operator under("Object#spin", "alloc-objects"), :<, 50
  end

  def test_one_in_one_gives_exact_objects_bytes_classes_and_lines
    bytes = profile(<<~RUBY, "--alloc=1")
      module Shop; class Item; end; end
      def items = Array.new(100_000) { Shop::Item.allocate }
      def grown = String.new.tap { |text| 100.times { text << ROW } }
      def nameless = Array.new(50) { $nameless.allocate }
      def fibers = Array.new(200) { Fiber.new {} }
      ROW = String.new("x" * 10_000)
      $nameless = Class.new
      require "objspace"
      kept = [items.first, grown, fibers.first, nameless]
      tell(kept.map { ObjectSpace.memsize_of(_1) })
    RUBY
    found = sites("allocations")

    assert_equal [100_000, 100_000 * bytes[0], 2, 0], found.fetch(%w[Object#items Shop::Item]).values_at("objects", "bytes", "line", "margin")
    assert_equal 1, found.fetch(%w[Object#grown String])["objects"]
    assert_equal [200, 200 * bytes[2]], found.fetch(%w[Object#fibers Fiber]).values_at("objects", "bytes")
    assert_equal 50, found.fetch(%w[Object#nameless (anonymous)])["objects"]
    assert_equal 0, report["lost_samples"]
  end

  def test_one_in_n_is_scaled_and_shows_its_uncertainty
    profile("def pair = [Object.allocate, Object.allocate]; 100_000.times { pair }", "--alloc=100")
    site = sites("allocations").fetch(%w[Object#pair Object])

    assert_close 200_000, site["objects"], 0.15
    assert_equal site["objects"], site["samples"] * 100
    assert_in_delta 2 / Math.sqrt(2000), site["margin"], 0.01
  end

  # bench/memory.rb holds the estimates to a tighter bound, in runs that are long enough for it.
  def test_adaptive_estimates_agree_with_rubys_count
    {"periodic" => [], "bursty" => jit_flags.first(1), "batched" => []}.each do |pattern, flags|
      truth = profile(<<~RUBY, "--alloc", ruby: flags)
        require #{workload("alloc_mix").dump}
        AllocMix.#{pattern} while AllocMix.calls.values.sum < 16_000_000
        tell(AllocMix.truth)
      RUBY
      total = truth.values.sum { _1["objects"] }
      # Much of a batch's size is one Array, of which so short a run has too few.
      ((pattern == "batched") ? %w[objects] : %w[objects bytes]).each do |unit|
        estimates = stacks("alloc-#{unit}")
        truth.each do |name, site|
          assert_close site[unit], total_under(estimates, name), 0.3, what: "#{pattern} #{name} #{unit}" if site["objects"] > total / 5
        end
      end
      assert_close total, under(/\AAllocMix\./, "alloc-objects"), 0.1
    end
  end

  def test_a_few_large_objects_are_not_missed_among_small_ones
    profile("def large = 'x' * 5_000_000; 50_000.times { Object.allocate }; 20.times { large }", "--alloc")

    assert_operator under("Object#large", "alloc-bytes"), :>=, 15 * 5_000_000
  end

  def test_gc_pressure_blames_the_bytes_and_not_the_objects
    profile_example("gc_pressure.rb", "--alloc", 2.5)
    bytes = stacks("alloc-bytes")

    assert_operator total_under(bytes, "Feed#append"), :>, 0.9 * bytes.values.sum
    assert_operator under("Feed#tags", "alloc-objects"), :>, 5 * under("Feed#append", "alloc-objects")
    assert_equal ["Feed#append"], (findings("quadratic") + findings("gc_pressure")).map { _1.dig("culprit", "function") }.uniq
  end

  def test_each_session_gets_its_own_window_threads_labels_and_features
    run_with_api(<<~RUBY)
      class Thing; end
      def things(count) = Array.new(count) { Thing.allocate }
      kept = [things(1)]
      outer = Rbsight.start(out: "outer.rbsight", alloc: 1, heap: true)
      plain = Rbsight.start(out: "plain.rbsight")
      kept << things(10)
      inner = Rbsight.start(out: "inner.rbsight", alloc: 1, heap: true, threads: [Thread.current])
      kept << Rbsight.label(job: "a") { things(100) } << Thread.new { things(1000) }.value
      inner.stop
      kept << things(10_000)
      [outer, plain].each(&:stop)
      Rbsight.profile(out: "again.rbsight", alloc: 1) { things(7) }
    RUBY
    count = ->(section, name, *filters) { sites(section, *filters, file: "#{name}.rbsight").dig(%w[Object#things Thing], "objects") }

    assert_equal [11_110, 100, nil, 7], %w[outer inner plain again].map { count["allocations", _1] }
    assert_equal [11_110, 100, nil, nil], %w[outer inner plain again].map { count["heap", _1] }
    assert_equal 100, count["allocations", "outer", "--label", "job=a"]
  end

  def test_a_thread_that_is_older_than_the_session_is_counted
    run_with_api(<<~RUBY)
      def things = Array.new(100) { Object.allocate }
      gate = Queue.new
      thread = Thread.new { gate.pop; things }
      Thread.pass until gate.num_waiting == 1
      Rbsight.profile(out: "older.rbsight", alloc: 1) { gate.close; thread.join }
    RUBY

    assert_equal 100, sites("allocations", file: "older.rbsight").dig(%w[Object#things Object], "objects")
  end

  def test_lines_are_known_under_a_jit
    skip "needs the JIT of Ruby 3.3 or later" if jit_flags.empty? || !ruby_at_least?("3.3")
    profile("def pair(i)\n  i += 1\n  [i, i]\nend\n20_000.times { pair(_1) }", "--alloc=1", ruby: jit_flags.first(1))

    assert_operator under(/\AObject#pair \(.*app.rb:3\)/, "alloc-objects", "--lines"), :>=, 20_000
  end

  # So few are sampled that all else costs next to nothing, and no machine runs a hook in 10 ns.
  def test_the_overhead_includes_the_hook
    profile("5_000_000.times { Object.allocate }", "--alloc=1000000")

    assert_operator report["overhead_cpu_seconds"], :>, 5_000_000 * 10e-9
  end

  def test_works_without_signals
    profile("def things = Array.new(500) { Object.allocate }; $kept = things", "--alloc=1", "--heap", "--no-signals")

    assert_equal [500, 500], %w[allocations heap].map { sites(_1).dig(%w[Object#things Object], "objects") }
  end
end
