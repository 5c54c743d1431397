# frozen_string_literal: true

require_relative "memory_helper"

class HoldersTest < MemoryTest
  ROOTS = File.join(FIXTURES, "roots.rb")
  PATHS = [
    "Tracing::SPANS[…] → :subject", "Tracing::PARSED[…][…]", "Tracing::JOBS[…]", "Tracing::CHAIN → rest → text",
    "Tracing::HOOK → a closure at roots.rb:32 → seen[…]", "Tracing @store → rows[…]", "Bus @@log[…]",
    "Bus @listeners → a closure at roots.rb:22", "$recent[…]", "Thread.current[:spans][…]",
    "Thread.current.thread_variable_get(:audit)[…]", "a frame of Worker#run → batch[…]",
    "a frame of Worker#serve → self → @items[…]", "GENERATOR → a Fiber → a frame of Worker#generate → rows[…]",
    "GENERATOR → a Fiber → Thread.current[:inner][…]", "finalizers → a closure at roots.rb:71 → list[…]",
    "the top level → kept[…]", "Thread.current[…][…]", "Worker @…[…]"
  ].freeze

  def holder(path, rows = report["holders"]) = rows.find { _1["path"] == path } || flunk("no #{path} among #{rows.first(25).map { _1["path"] }}")

  def test_each_kind_of_root_at_the_end_of_a_run
    truth = profile(<<~RUBY, "--heap")
      require "objspace"
      require #{ROOTS.dump}
      kept = fill
      tell(bytes: [$recent, *$recent].sum { ObjectSpace.memsize_of(_1) })
    RUBY
    rows = report("--top", "1000")["holders"]
    [*PATHS, *("Fiber[:context][…]" if ruby_at_least?("3.2"))].each { assert_operator holder(_1, rows)["retained_bytes"], :>, 1_200_000, _1 }
    assert_equal [truth["bytes"], truth["bytes"], 2001, 2000], holder("$recent[…]", rows).values_at("bytes", "retained_bytes", "objects", "entries")
    shared = rows.find { _1["path"].start_with?("Twice::") }
    assert_operator rows.find { _1["path"].start_with?("Worker::SYMBOLS[…]") }["bytes"], :>, 1_200_000
    assert_operator shared["retained_bytes"], :<, shared["bytes"] / 20
    assert_equal stacks("retained-bytes").values.sum, rows.reject { _1["ended"] }.sum { _1["bytes"] }
    refute_match(/secret/, rbsight!("report", RECORDING, "-f", "collapsed", "--metric", "retained-bytes").out)
    assert_empty report["notes"].grep(/walk/)
  end

  def test_the_program_notices_nothing
    seen = run_with_api(<<~RUBY)
      signals = forks = 0
      trap("CHLD") { signals += 1 }
      Process.singleton_class.prepend(Module.new { define_method(:_fork) { (forks += 1) && super() } })
      at_exit { File.write("exits", "x", mode: "a") }
      KEPT = Array.new(200_000) { +"a" }
      # The collector has a file of /proc open now and then.
      open_files = -> { Dir["/proc/self/fd/*"].filter_map { File.readlink(_1) rescue nil }.grep_v(%r{\\A/(proc|sys)/}) }
      session = Rbsight.start(heap: true)
      reader, writer = IO.pipe
      GC.start
      collections = GC.count
      descriptors = open_files.call
      began = [Rbsight.record_holders, Rbsight.record_holders]
      collections = GC.count - collections
      same = descriptors == open_files.call
      writer.close
      closed = reader.read_nonblock(1, exception: false).nil?
      children = Process.waitall
      path = Rbsight.holders.first[:path]
      session.stop
      tell(began:, collections:, same:, closed:, children:, path:, signals:, forks:, left: Dir["/proc/self/task/*/children"].sum("") { File.read(_1) })
    RUBY
    assert_equal({"began" => [true, false], "collections" => 0, "same" => true, "closed" => true, "children" => [], "path" => "KEPT[…]",
                  "signals" => 0, "forks" => 0, "left" => ""}, seen)
    assert_equal "x", File.read(path("exits"))
  end

  def test_a_walk_that_is_short_of_memory_fails_alone
    skip_under_asan("its address space")
    profile(<<~RUBY, "--heap")
      KEPT = Array.new(600_000) { [] }
      Process.setrlimit(:AS, (File.read("/proc/self/statm").to_i << 12) + (30 << 20))
    RUBY
    assert_includes report["notes"], "The heap could not be walked for its holders: too little memory is left."
    assert_equal [true], report["processes"].map { _1["finished"] }
  end

  def test_a_walk_that_meets_a_taken_lock_is_made_again
    program = "KEPT = Array.new(2000) { 'x' * 1000 }; GC.disable"
    profile("#{program}; Naive.lock_marking", "--heap")
    holder("KEPT[…]")
    assert_lifetimes_add_up

    assert_includes run_with_api("#{program}; session = Rbsight.start(heap: true); Naive.lock_marking; tell session.stop.holders.map { _1[:path] }"), "KEPT[…]"

    # The second request is taken once the first has been answered, and the kill leaves no other walk.
    run_profiled(<<~RUBY, "--heap")
      require "rbsight"
      #{program}
      Naive.lock_marking
      Rbsight.record_holders
      sleep 0.02 until Rbsight.record_holders
      Process.kill("KILL", $$)
    RUBY
    holder("KEPT[…]")
  end

  def test_a_signal_asks_continuous_mode_for_a_walk
    result = capture!(*ruby_command(<<~RUBY), env: {"RBSIGHT_HOLDERS_SIGNAL" => "XCPU"})
      require "rbsight"
      Rbsight.continuous(dir: "periods")
      KEPT = Array.new(5000) { "a" * 1000 }
      Process.kill("XCPU", $$)
      sleep 0.1 until `#{RBSIGHT} report periods --show holders 2>&1`.include?("KEPT")
    RUBY
    assert_match(/\Arbsight: process \d+ is recording who holds its heap\n\z/, result.err)
    assert_operator holder("KEPT[…]", report(file: "periods")["holders"])["bytes"], :>, 5_000_000
  end

  # Ruby gives the body's bytes to a hidden String, which `peek` allocates.
  def test_a_leak_in_a_frame_is_found_after_it_has_returned_and_a_cache_is_none
    profile(<<~RUBY, "--heap", "--alloc=1")
      CACHE = {}
      def render(number) = CACHE[number] = ("b" * 4000).tap { CACHE.shift if CACHE.size > 500 }
      def parse = "a" * 8000
      def peek(body) = body[1..].size
      def serve
        bodies = []
        began = Time.now
        while (due = (Time.now - began) * 700) < 2500
          bodies << parse.tap { peek(_1) && render(bodies.size) } while bodies.size < due
          sleep 0.01
        end
      end
      serve
    RUBY
    assert_equal [["a frame of Object#serve → bodies[…]", "Object#parse"]], findings("heap_growth").map { [_1["held_by"], _1["culprit"]["function"]] }
    assert holder("a frame of Object#serve → bodies[…]")["ended"]
  end
end
