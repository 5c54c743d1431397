# frozen_string_literal: true

require_relative "memory_helper"

class MemoryHeapTest < MemoryTest
  def test_counts_exactly_what_survives_minor_and_major_gcs_and_compaction
    truth = profile(<<~RUBY, "--heap", "--alloc=1")
      class Thing; end
      def things(count) = Array.new(count) { Thing.allocate }
      def buffer = String.new
      String.new
      GC.auto_compact = true
      kept = things(10_000)
      text = buffer
      5.times { GC.start(full_mark: false) }
      kept.select!.with_index { |_, i| i % 4 == 0 }
      GC.compact
      kept.concat(things(10_000).each_slice(10).map(&:first))
      text << "x" * 1_000_000
      GC.compact
      require "objspace"
      tell(things: ObjectSpace.each_object(Thing).count, text: ObjectSpace.memsize_of(text))
    RUBY
    found = sites("heap")

    assert_in_delta 3500, truth["things"], 20
    assert_equal truth["things"], found.fetch(%w[Object#things Thing])["objects"]
    assert_equal truth["text"], found.fetch(%w[Object#buffer String])["bytes"]
  end

  def test_keeps_no_object_alive_and_asks_for_no_id
    truth = profile(<<~RUBY, "--heap", "--alloc=1")
      class Thing; end
      first = Object.new.object_id
      step = Object.new.object_id - first
      before = Object.new.object_id
      Thread.new { 20_000.times { Thing.new } }.join
      GC.start
      tell(alive: ObjectSpace.each_object(Thing).count, ids: (Object.new.object_id - before) / step)
    RUBY

    assert_operator truth["alive"], :<, 20
    assert_equal 1, truth["ids"]
  end

  def test_a_heap_beyond_the_table_is_thinned_without_bias
    profile(<<~RUBY, "--heap", "--alloc=1")
      def small = Array.new(300_000) { Object.allocate }
      def large = Array.new(100) { String.new(capacity: 100_000) }
      $kept = [large, small]
      GC.start
    RUBY
    found = sites("heap")

    assert_close 300_000, found.fetch(%w[Object#small Object])["objects"], 0.05
    assert_includes 1..32_768, found.fetch(%w[Object#small Object])["samples"]
    assert_equal 100, found.fetch(%w[Object#large String])["objects"]
  end

  def test_a_heap_that_has_emptied_is_reported_as_empty
    run_with_api(<<~RUBY)
      def things = Array.new(1000) { String.new(capacity: 1000) }
      Rbsight.profile(out: "#{RECORDING}", heap: true, alloc: 1) do
        kept = things
        Rbsight.profile {}
        kept.clear
        GC.start
      end
    RUBY

    assert_operator under("Object#things", "heap-objects"), :<, 20
  end

  # They mostly sleep, so they run side by side.
  def test_only_a_leak_is_a_finding
    cache = write_file("cache.rb", <<~RUBY)
      CACHE = {}
      EVICTING = {}
      def fetch(key) = CACHE[key % 1500] ||= "x" * 4000
      def rotate(key) = EVICTING[key % 1500] = "x" * 1000
      8000.times { |key| fetch(key); rotate(key); Array.new(50, &:to_s); sleep 0.005 if key % 10 == 0 }
    RUBY
    # ASan makes samples so dear that --heap alone would take a fraction of them.
    options = ["--heap", *("--alloc" if asan?)]
    runs = {leak: example("leak.rb"), healthy: example("healthy.rb"), cache:}.to_h do |name, script|
      [name, Thread.new { rbsight!("run", "-q", "-o", "#{name}.rbsight", *options, "--", RUBY, script, env: {"DURATION" => "5"}) }]
    end.transform_values(&:value)
    growth = runs.to_h { |name, _| [name, report(file: "#{name}.rbsight")["findings"].select { _1["kind"] == "heap_growth" }] }

    assert_equal [["Audit.remember"], [], []], growth.values.map { |found| found.map { _1.dig("culprit", "function") } }
    assert_close 10_000 * 4137, under("Audit.remember", "heap-bytes", file: "leak.rbsight"), 0.25
    # A busy machine makes the program slower, and less even.
    seconds = Float(runs[:leak].err[/elapsed=([\d.]+)/, 1])
    assert_close 10_000 * 4137 / seconds, growth[:leak].first["bytes_per_second"], (seconds < 5.1) ? 0.35 : 1
    assert_close 6_000_000, under("Job#parse", "alloc-objects", file: "leak.rbsight"), 0.15
  end
end
