# frozen_string_literal: true

# What a walk of the heap costs the program, how fast a heap dump is read, and how often a holder is named rightly.
require_relative "support/command_line"

class HoldersBenchmark
  CASES = {
    "walk" => "The pause and the time to the answer, for a heap and a tenth of it",
    "dump" => "A heap dump, beside sheap and heap-profiler",
    "shapes" => "Runs of a leak from each kind of root, and of bounded caches"
  }.freeze
  OPTIONS = {objects: [5_000_000, "Live objects for a walk"], megabytes: [1000, "Of the dump"], rounds: [3, "Of each walk and shape"]}.freeze
  Request = Struct.new(:id, :headers, :body)
  OBJECTS_PER_SPAN = 5
  DUMP_BYTES_PER_OBJECT = 290

  def initialize(objects:, megabytes:, rounds:)
    @objects, @megabytes, @rounds = objects, megabytes, rounds
  end

  def walk
    small, large = [@objects / 10, @objects].map { |objects| Bench.isolated { time_walks(objects) } }
    Bench.table([["Objects", "Longest pause", "Answer", "Its CPU time"],
      *[small, large].map { [_1[:objects], format("%.1f ms", _1[:pause] * 1000), format("%.2f s", _1[:answer]), format("%.2f s", _1[:cpu])] }])
    puts
    Bench.target("Milliseconds of pause", large[:pause] * 1000, 50)
    Bench.target("Seconds to the answer", large[:answer], 10)
    Bench.target("CPU time for ten times the heap, as a multiple", large[:cpu] / small[:cpu], 13)
  end

  def dump
    file = File.expand_path("heap.json")
    Bench.isolated { write_dump(file) }
    ours = measure(Bench::RBSIGHT, "report", file)
    peers = peer_commands(file).select { |name, _| Bench.gem_version(name) }.transform_values { measure(RbConfig.ruby, "-e", _1) }
    puts "#{File.size(file) / 1_000_000} MB", ""
    Bench.table([["Reader", "Seconds", "CPU seconds", "Peak memory"],
      *{"rbsight" => ours, **peers}.map { |name, (seconds, cpu, peak)| [name, seconds, cpu.round(1), "#{peak.round} MB"] }])
    puts
    Bench.target("CPU time, as a share of the fastest peer's", ours[1] / peers.values.map { _1[1] }.min, 1)
    Bench.target("Memory, as a share of the smallest peer's", ours[2] / peers.values.map(&:last).min, 1)
  end

  def shapes
    Bench.workload("holder_shapes")
    rows = HolderShapes::EXPECTED.map do |shape, path|
      answers = Array.new(@rounds) { held_by(shape) }
      [shape, path || "no leak", "#{answers.count([*path])} of #{@rounds}", (answers - [[*path]]).uniq.join(", ")]
    end
    Bench.table([["Shape", "Expected", "Right", "Wrong answers"], *rows])
    puts
    Bench.target("Shapes with a wrong answer", rows.count { !_1[2].start_with?("#{@rounds} ") }, 0)
  end

  private

  def fill_heap(objects)
    spans = (0...objects / OBJECTS_PER_SPAN).to_h { [_1, {subject: Request.new(_1, ["req-#{_1}"], "body-#{_1}"), seconds: 1}] }
    Object.const_set(:SPANS, spans)
  end

  # A request for a walk returns when the program may go on.
  def time_walks(objects)
    require "rbsight"
    fill_heap(objects)
    rounds = Array.new(@rounds) do
      began = Bench.now
      cpu = Bench.cpu_seconds { raise "the holder was not found" unless Rbsight.holders.any? { _1[:objects] > objects } }
      [Bench.now - began, cpu]
    end
    Rbsight.continuous(dir: "periods", heap: true)
    pauses = Array.new(@rounds) { time_request }
    {objects:, pause: pauses.max, answer: Bench::Estimate.of(rounds.map(&:first)).value, cpu: Bench::Estimate.of(rounds.map(&:last)).value}
  end

  def time_request
    loop do
      began = Bench.now
      return Bench.now - began if Rbsight.record_holders

      sleep 0.1
    end
  end

  def write_dump(file)
    require "objspace"
    fill_heap(@megabytes * 1_000_000 / DUMP_BYTES_PER_OBJECT)
    File.open(file, "w") { ObjectSpace.dump_all(output: _1).size }
  end

  # Each gives its totals by type or class. Neither works out retained sizes. heap-profiler's batch must hold the longest line.
  def peer_commands(file)
    {"sheap" => "require 'sheap'; p Sheap::Heap.new(#{file.dump}).objects.map(&:type_str).tally",
     "heap-profiler" => "require 'heap_profiler/full'; require 'heap_profiler/cli'; HeapProfiler::CLI.new(['--batch-size', '50MB', #{file.dump}]).run"}
  end

  # Seconds, CPU seconds, and megabytes at the peak.
  def measure(*command)
    system({"GEM_PATH" => Gem.path.join(":")}, "time", "-o", "times", "-f", "%e %U %S %M", *command, out: File::NULL, exception: true)
    File.read("times").split.map { Float(_1) }.then { |seconds, user, system, kilobytes| [seconds, user + system, kilobytes / 1000] }
  end

  def held_by(shape)
    system(Bench::RBSIGHT, "run", "-q", "--heap", "-o", "shape.rbsight", "--", RbConfig.ruby,
      File.join(Bench::ROOT, "bench/workloads/holder_shapes.rb"), shape, exception: true)
    Bench.report_json("shape.rbsight")["findings"].select { _1["kind"] == "heap_growth" }.map { _1["held_by"] }
  end
end

Bench.main(HoldersBenchmark)
