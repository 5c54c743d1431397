# frozen_string_literal: true

require_relative "analysis_helper"

# The parts of the RSS, and the findings about a process's size.
class SizesTest < AnalysisTest
  MB = 1_000_000
  ASLEEP = [MAIN, "Kernel#sleep"].freeze
  USUAL = {ruby_heap: 10, malloc_used: 20, malloc_free: 2, jit: 0, files: 8, profiler: 1, other: 1, shared: 3, object_slot: 9, object_buffer: 5}.freeze
  PARTS = USUAL.keys.first(7).freeze
  CHORE = [MAIN, "Job#tidy job.rb:31"].freeze
  BUILD = [MAIN, "Job#export job.rb:11", "Job#rows job.rb:21"].freeze
  LEAK = [MAIN, "Image#load image.rb:5", "Codec.open"].freeze

  # Sizes are in MB.
  module Sizes
    def reading(at, attributes: {allocator: "glibc", arenas: "1"}, **figures)
      figures = USUAL.merge(figures).compact
      figures.each do |name, size|
        event :counter, nil, at:, name: "#{name}_bytes", weight: size * MB, count: figures.size, attributes: (name == :other) ? attributes : {}
      end
      event :counter, nil, at:, name: "rss_bytes", weight: figures.slice(*PARTS).values.sum * MB
    end

    def paging(at, size, frames, **fields) = event(:paging, at:, weight: (size * MB).round, samples: 1, activity: :holding, frames:, **fields)

    def peak(at, size) = event(:counter, nil, at:, name: "peak_rss_bytes", weight: size * MB)

    # From 4 s to 5 s, by 200 MB. The block gives each tenth's stack.
    def spike(labels: {}, chore: CHORE)
      reading 1
      block :main, 4, [*chore, "Kernel#sleep"]
      10.times do |tenth|
        frames = block_given? ? yield(tenth) : BUILD
        run(:main, 0.1, frames, labels:)
        paging(4.09 + tenth / 10.0, 20, frames, labels:)
      end
      peak 5, 242
      block :main, 5, [*chore, "Kernel#sleep"]
    end

    # The block gives the figures at each second.
    def growth(frames = LEAK, rises: 0...10)
      block :main, 10, ASLEEP
      rises.each { |second| 4.times { paging second + _1 / 4.0, 2.5, frames } }
      (0..10).each { reading _1 * 0.999, **yield(_1.clamp(..rises.end) * 10) }
    end
  end

  def record(**options, &block) = super("a.rbsight", **options) { extend(Sizes).instance_exec(&block) }

  def kinds = findings.map { _1["kind"] } & %w[memory_spike native_growth]

  def finding(kind) = findings.find { _1["kind"] == kind }

  def forget = File.delete(path("a.rbsight"))

  def test_the_last_whole_reading_is_shown
    record do
      run :main, 1, CHORE
      reading 1, ruby_heap: 99
      reading 2, malloc_free: nil
      event :counter, nil, at: 3, name: "ruby_heap_bytes", weight: 77 * MB, count: 9
    end
    process, = json["processes"]
    assert_equal [10, 20, nil, 0, 8, 1, 1], process["memory"].values.map { _1 && _1 / MB }
    assert_equal [3 * MB, 37 * MB], process.values_at("shared_bytes", "private_bytes")
    assert_equal 99 * MB, json("--to", "1.5").dig("processes", 0, "memory", "ruby_heap")
    assert_match(/^ 40\.0 MB  10\.0 MB  20\.0 MB +- +0 B .* 100 ruby app\.rb$/, summary("--show", "memory"))
    refute_match(/FREED/, summary)
  end

  def test_waste_comes_with_the_setting_that_suits_it
    {
      {malloc_free: 60, attributes: {allocator: "glibc", arenas: "9"}} => /kept by malloc\.\n  Try: MALLOC_ARENA_MAX=2/,
      {malloc_free: 60} => /kept by malloc\.\n  Try: jemalloc/,
      {malloc_free: 60, attributes: {allocator: "jemalloc"}} => /Try: MALLOC_CONF=/,
      {ruby_heap: 70} => /61\.0 MB of the 102 MB of RSS is free, and kept by Ruby's heap/,
      {malloc_used: 90, inherited: 100, still_inherited: 20} => /1 fork has copied 80\.0 MB of the 100 MB/,
      {malloc_used: 400, malloc_free: 60, inherited: 400, still_inherited: 340} => /\A(?!.*FREED)/m
    }.each do |figures, pattern|
      record { [run(:main, 1, CHORE), reading(1, **figures)] }
      assert_match pattern, summary
      forget
    end
  end

  def test_a_spike_is_given_to_the_method_that_gathers_the_pieces
    record do
      spike(labels: {endpoint: "Exports#create"}) { |tenth| (tenth % 5 == 2) ? BUILD : [*BUILD, "Row#to_s row.rb:3"] }
      reading 6
    end
    spike = finding("memory_spike")
    assert_equal ["Job#rows", 21], spike["culprit"].values_at("function", "line")
    assert_equal [200 * MB, 242 * MB, "Exports#create"], spike.values_at("bytes", "peak_rss_bytes", "endpoint")
    assert_includes spike["evidence"].join, "Row#to_s"
  end

  def test_waiting_for_a_cpu_in_a_helper_does_not_make_it_the_builder
    helper = [*BUILD, "Row#to_s row.rb:3"]
    record do
      reading 0
      10.times do |tenth|
        frames = (tenth == 5) ? BUILD : helper
        run :main, 0.01, frames
        run :main, 0.49, helper, activity: :starved
        paging tenth / 2.0 + 0.005, 20, frames
      end
      peak 5, 242
      reading 6
    end
    assert_equal "Job#rows", finding("memory_spike").dig("culprit", "function")
  end

  def test_a_helper_that_an_iterator_calls_for_each_piece_is_not_the_builder
    record do
      spike { [*BUILD, "Array#map", "block in Job#rows job.rb:21", "Row#to_s row.rb:3", "String#*"] }
      [4.3, 4.6].each { event :span, at: _1, seconds: 0.01, count: 1, name: "gc", attributes: {kind: "minor", phase: "mark"} }
      reading 6
    end
    assert_equal "Job#rows", finding("memory_spike").dig("culprit", "function")
  end

  def test_a_spike_has_ended_once_its_memory_is_free_even_if_the_rss_stays
    record { [spike, reading(6, malloc_free: 102, ruby_heap: 110)] }
    assert_includes finding("memory_spike")["evidence"], "Afterwards the process needs 39.0 MB, but its RSS ends at 242 MB"
  end

  def test_one_slow_call_that_takes_it_all_is_a_spike
    record do
      reading 0.5
      run :main, 9.5, [*BUILD, "IO.binread"]
      paging 9.4, 200, [*BUILD, "IO.binread"]
      peak 9.5, 242
      reading 9.9
    end
    assert_equal ["memory_spike"], kinds
  end

  def test_what_stays_in_use_is_no_spike
    record { [spike, reading(6, malloc_used: 220)] }
    assert_empty kinds
  end

  def test_without_a_finding_the_summary_points_to_a_large_rise
    record { [block(:main, 10, ASLEEP), reading(1), paging(4, 200, BUILD), reading(6, malloc_used: 220)] }
    assert_match(/^Job#rows .* raised the peak RSS by 200 MB: see `--show memory`/, summary)
    refute_match(/Nothing stands out/, summary)
  end

  def test_the_garbage_of_the_main_loop_is_no_spike
    record do
      spike(chore: BUILD)
      event :span, at: 4.5, seconds: 0.01, count: 1, name: "gc", attributes: {kind: "minor", phase: "mark"}
      reading 6
    end
    assert_empty kinds
  end

  def test_a_request_whose_garbage_no_major_gc_has_met
    [[], [7]].each do |major_gcs|
      record do
        spike(labels: {endpoint: "Exports#create"})
        event :span, at: 4, seconds: 1, count: 1, name: "request", labels: {endpoint: "Exports#create"}
        major_gcs.each { event :span, at: _1, seconds: 0.1, count: 1, name: "gc", attributes: {kind: "major", phase: "mark"} }
        reading 9, malloc_used: 220
      end
      assert_equal major_gcs.empty? ? ["memory_spike"] : [], kinds
      forget
    end
  end

  def test_native_growth_from_malloc_or_from_the_kernel
    %i[malloc_used other].each do |part|
      record { growth { {part => USUAL[part] + _1} } }
      growth = finding("native_growth")
      assert_equal ["Image#load", 5], growth["culprit"].values_at("function", "line")
      assert_in_delta 10 * MB, growth["bytes_per_second"], 0.1 * MB
      assert_equal part == :malloc_used, growth["evidence"].first.include?("from malloc")
      forget
    end
  end

  def test_a_leak_that_fills_free_memory
    record { growth { {malloc_used: 20 + _1, malloc_free: 42 - [_1 - 60, 0].max} } }
    assert_equal ["native_growth"], kinds
  end

  def test_growth_that_is_not_native_or_has_ended
    [
      proc { growth { {malloc_used: 20 + _1, object_buffer: 5 + _1} } },
      proc { growth { {malloc_free: 2 + _1} } },
      proc { growth { {malloc_used: 20 + _1 * 8 / 10, jit: _1 / 5} } },
      proc { growth([MAIN, "Kernel#eval"]) { {malloc_used: 20 + _1} } },
      proc { growth(rises: 0...7) { {malloc_used: 20 + _1} } }
    ].each do |scene|
      record(&scene)
      assert_empty kinds
      forget
    end
  end

  def test_workers_that_leak_in_one_place_are_one_finding
    [100, 101].each { |pid| record(pid:) { growth { {malloc_used: 20 + _1} } } }
    assert_equal ["native_growth"], findings.map { _1["kind"] }.grep(/native/)
    assert_match(/20\.0 MB\/s from Image#load, in 2 processes/, finding("native_growth")["message"])
  end
end
