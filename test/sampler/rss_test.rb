# frozen_string_literal: true

require_relative "memory_helper"

# The parts of the RSS, against the kernel's, malloc's and Ruby's own accounts.
class RssTest < MemoryTest
  MB = 1e6
  # `tell` would load JSON after the readings.
  TRUTH = <<~RUBY
    require "json"; def kernel(field) = File.read("/proc/self/smaps_rollup").scan(/^\#{field}\\w*: +(\\d+)/).sum { _1[0].to_i * 1024 }
    def heap = GC.stat(:heap_allocated_pages) * GC::INTERNAL_CONSTANTS[:HEAP_PAGE_SIZE]
  RUBY
  # 25 MB stay in use between 75 MB that are free, half of each in a thread's arena; and 30 MB are mapped apart.
  FRAGMENTS = <<~RUBY
    def fragments = Array.new(12_500) { "x" * 4000 }
    $kept = [fragments, Thread.new { fragments }.value]
    $kept.each { |all| all.each_index { all[_1].clear unless _1 % 4 == 0 } }
    $large = "y" * 30_000_000
  RUBY

  def process(index = 0) = report["processes"].sort_by { _1["pid"] }[index]

  def summary(*options) = rbsight!("report", RECORDING, *options).out

  def assert_adds_up(row)
    assert_equal %w[ruby_heap malloc_used malloc_free jit files profiler other], row["memory"].keys
    assert_equal row["rss_bytes"], row["memory"].values.compact.sum
  end

  def assert_fragments(memory)
    assert_in_delta 61 * MB, memory["malloc_used"], 7 * MB
    assert_in_delta 75 * MB, memory["malloc_free"], 7 * MB
  end

  def test_the_parts_at_exit
    skip_under_asan("its own allocator")
    truth = profile("#{TRUTH}#{FRAGMENTS} tell(rss: kernel('Rss'), anonymous: kernel('Anonymous'), heap:)")
    memory = process["memory"]
    assert_adds_up process
    assert_fragments memory
    assert_in_delta truth["rss"], process["rss_bytes"], 2 * MB
    assert_in_delta truth["rss"] - truth["anonymous"], memory["files"], MB
    assert_in_delta truth["heap"], memory["ruby_heap"], 0.2 * MB
    assert_match(/^Fragmentation: \d\d\.\d MB of the 1\d\d MB of RSS is free, and kept by malloc\.\n  Try: jemalloc/, summary)
    assert_match(/RAISED THE PEAK RSS.*\n.* MB .*%  Object#fragments  app\.rb:3/, summary("--show", "memory"))
  end

  # A killed process has no survey at exit, so this is what the walk through malloc's headers has found.
  def test_the_parts_while_it_runs
    skip_under_asan("its own allocator")
    write_file("waiting.rb", "#{FRAGMENTS} sleep")
    pid = spawn(RBSIGHT, "run", "-q", "--heap", "-o", path(RECORDING), "--", RUBY, path("waiting.rb"), pgroup: true)
    wait_until("a reading of the free memory", timeout: 120) do
      sleep 0.5
      row = File.size?(path(RECORDING)) && process
      row && row.dig("memory", "malloc_free").to_i > 68 * MB && row.dig("memory", "malloc_used") > 54 * MB
    end
    assert_fragments process["memory"]
  ensure
    Process.wait(pid) if pid && Process.kill("KILL", -pid)
  end

  def test_a_fork_that_writes_to_what_it_has_inherited
    skip_under_asan("to write to its shadow of every page")
    truth = profile(<<~RUBY)
      #{TRUTH}
      kept, written = "x" * 30_000_000, "y" * 60_000_000
      Process.wait(fork do
        written.tr!("y", "z")
        sleep 0.6
        tell(shared: kernel("Shared_"))
      end)
    RUBY
    assert_adds_up process(1)
    assert_equal process(1)["rss_bytes"], process(1).values_at("shared_bytes", "private_bytes").sum
    assert_in_delta truth["shared"], process(1)["shared_bytes"], 8 * MB
    assert_match(/^Lost sharing: 1 fork has copied [67]\d\.\d MB of the \S+ MB inherited: pid \d+\.\n  Try: .*before it forks/, summary)
  end

  def test_jemalloc_tells_its_own
    skip_under_asan("its own allocator")
    profile("$kept = Array.new(10_000) { 'x' * 4000 }", env: {"LD_PRELOAD" => "libjemalloc.so.2"})
    assert_adds_up process
    assert_in_delta 48 * MB, process.dig("memory", "malloc_used"), 8 * MB
  end

  def test_a_process_that_may_not_look_at_itself_has_the_parts_that_are_known
    profile(<<~RUBY)
      require "fiddle"
      Process::Sys.setuid(65534) if Process.uid == 0
      set_dumpable = 4
      Fiddle::Function.new(Fiddle::Handle::DEFAULT["prctl"], [Fiddle::TYPE_INT] * 2, Fiddle::TYPE_INT).call(set_dumpable, 0)
      $kept = "x" * 9_000_000
    RUBY
    assert_adds_up process
    assert_equal %w[ruby_heap files other], process["memory"].compact.keys
    assert_match(/A part that is not known/, summary("--show", "memory"))
  end

  def test_a_spike_is_given_to_the_method_and_the_endpoint_that_built_it
    skip_under_asan("its own allocator")
    rbsight!("run", "-q", "-o", RECORDING, "--heap", "--", RUBY, workload("sizes.rb"), "in_an_endpoint")
    assert_empty findings("heap_growth")
    spike, = findings("memory_spike")
    assert_equal ["Sizes.append_lines", "Exports#create"], [spike.dig("culprit", "function"), spike["endpoint"]]
    assert_in_delta 150 * MB, spike["bytes"], 30 * MB
  end

  def test_a_shared_buffer_stays_with_the_string_that_had_it
    truth = profile(<<~RUBY, "--heap", "--alloc=1")
      require "objspace"
      def read = "word " * 20_000
      def split(text) = text.split(" ", 2)
      def copy(text) = text.dup
      $kept = Array.new(50) { read.then { [_1, split(_1), copy(_1)] } }
      def refill(buffer) = buffer.clear << read
      def snapshot(buffer) = buffer.dup
      buffer = +""
      $copies = Array.new(30) { snapshot(refill(buffer)) }
      tell(copy: ObjectSpace.memsize_of(refill(buffer)))
      buffer.clear
      GC.start
    RUBY
    alive = %w[read split copy snapshot].map { under("Object##{_1}", "heap-bytes") / MB }
    [5, 0, 0, 30 * truth["copy"] / MB].zip(alive) { |expected, found| assert_in_delta expected, found, 0.3 }
    assert_operator under("Object#split", "alloc-bytes"), :<, 0.1 * MB
  end
end
