#!/usr/bin/env ruby
# frozen_string_literal: true

# What --alloc and --heap cost, and how right they are. `ruby bench/memory.rb --help` lists the cases.

require_relative "support/command_line"
require_relative "support/methods"
require_relative "support/profilers"

class MemoryBench
  CASES = {
    "heavy" => "added CPU on alloc_heavy, beside the peers",
    "rdoc" => "added CPU on RDoc, parsing part of the standard library",
    "accuracy" => "estimates against Ruby's own count, with and without YJIT",
    "continuous" => "the same for continuous mode's sparser samples",
    "leak" => "the rate reported for examples/leak.rb",
    "bound" => "our memory beside a heap of one and of ten million objects"
  }.freeze
  OPTIONS = {
    rounds: [3, "Processes for each profiler"],
    pairs: [6, "On/off pairs in each process"],
    seconds: [20.0, "Length of a run of accuracy, continuous and leak"],
    peers: [true, "Measure stackprof and vernier too"]
  }.freeze
  PATTERNS = %w[steady periodic bursty batched requests].freeze

  # Vernier's tracker of live objects.
  class VernierRetained < Bench::Profilers::VernierPeer
    def start = (@collector = Vernier::Collector.new(:retained)).start

    def stop = File.write(FILE, @collector.stop.to_s)

    def samples = nil
  end

  class StackprofObjects < Bench::Profilers::StackprofPeer
    def start = StackProf.start(mode: :object, interval: 1000, raw: true)
  end

  PROFILERS = {
    "rbsight" => [Bench::Profilers::Ours, {}],
    "rbsight --alloc" => [Bench::Profilers::Ours, {alloc: true}],
    "rbsight --heap" => [Bench::Profilers::Ours, {heap: true}],
    "stackprof, 1 in 1,000" => [StackprofObjects, {}],
    "vernier, 1 in 1,000" => [Bench::Profilers::VernierPeer, {allocation_interval: 1000}],
    "vernier, retained" => [VernierRetained, {}]
  }.freeze
  ALLOCATION_PEERS = PROFILERS.keys.grep(/1 in/).freeze

  def initialize(rounds:, pairs:, seconds:, peers:)
    @rounds = rounds
    @pairs = pairs
    @seconds = seconds
    @profilers = PROFILERS.select { |_, (kind, _)| kind == Bench::Profilers::Ours || (peers && kind.version) }
  end

  private

  def heavy
    Bench.workload("alloc_heavy")
    added = measure do
      scale = Bench::Methods.scale_for(AllocHeavy, 0.5)
      -> { AllocHeavy.run(scale) }
    end
    best = added.slice(*ALLOCATION_PEERS).values.min
    Bench.target("--alloc over the best peer", added.fetch("rbsight --alloc") / best, 0.25) if best
    Bench.target("--heap, added CPU in percent", added.fetch("rbsight --heap") * 100, 15)
  end

  def rdoc
    files = Dir[File.join(RbConfig::CONFIG["rubylibdir"], "{fileutils,resolv,{uri,rubygems}/*}.rb")]
    measure do
      require "rdoc/rdoc"
      -> { RDoc::RDoc.new.document(["--quiet", "--dry-run", "--force-update", "--ri", "--op", "rdoc", *files]) }
    end
  end

  # The block runs in each measuring process, and returns the work. Gives the median added CPU by profiler.
  def measure(&prepare)
    windows = Hash.new { |all, label| all[label] = [] }
    @rounds.times do |round|
      @profilers.to_a.rotate(round).each do |label, (kind, options)|
        pairs = (kind == VernierRetained) ? 1 : @pairs
        windows[label] += Bench.isolated { windows_of(kind.new(hz: 250, **options), pairs, prepare.call) }
      rescue Bench::Failure => error
        puts "#{label} failed: #{error.message}"
      end
    end
    estimates = windows.transform_values { |list| %i[running total].map { Bench::Estimate.of(list.map(&_1)) } }
    Bench.table([["", "added CPU", "with stop and write"], *estimates.map { |label, both| [label, *both.map(&:percent)] }])
    puts
    estimates.transform_values { _1.last.value }
  end

  def windows_of(profiler, count, work)
    Bench::Methods.warm_up(profiler, &work)
    Bench::Methods.pairs(profiler, count:, &work)
  end

  def accuracy
    jits = defined?(RubyVM::YJIT) ? [[], ["--yjit"]] : [[]]
    rows = jits.product(PATTERNS).map do |flags, pattern|
      [[pattern, *flags].join(" "), recorded("--alloc", *flags, *mix(pattern)) { |file, out| errors(file, out) }]
    end
    print_errors(rows)
    Bench.target("\nWorst error in percent", rows.flat_map { |_, both| both.flat_map(&:values) }.map(&:abs).max, 15)
  end

  def continuous
    print_errors(PATTERNS.map do |pattern|
      env = {"RUBYLIB" => File.join(Bench::ROOT, "lib"), "RBSIGHT_DIR" => pattern, "RBSIGHT_HEAP" => "1", "RBSIGHT_PERIOD" => "3600"}
      out = IO.popen(env, [RbConfig.ruby, "-rrbsight/auto", *mix(pattern)], &:read)
      [pattern, errors(Dir["#{pattern}/*.rbsight"].fetch(0), out)]
    end)
  end

  def mix(pattern) = [File.join(Bench::ROOT, "bench/workloads/alloc_mix.rb"), pattern, @seconds.to_s]

  def print_errors(rows)
    Bench.table([["", "objects: error by site", "bytes: error by site"],
      *rows.map { |label, both| [label, *both.map { |sites| sites.map { format("%s %+.1f%%", *_1) }.join(", ") }] }])
  end

  # In percent, for the sites with at least 5% of the objects.
  def errors(file, out)
    truth = JSON.parse(out)
    truth.select! { |_, site| site["objects"] >= 0.05 * JSON.parse(out).values.sum { _1["objects"] } }
    %w[objects bytes].map do |unit|
      lines = IO.popen([Bench::RBSIGHT, "report", file, "-f", "collapsed", "--metric", "alloc-#{unit}"], &:readlines)
      truth.to_h do |name, site|
        estimate = lines.grep(/;#{Regexp.escape(name)}[; ]/).sum { _1.split.last.to_i }
        [name.delete_prefix("AllocMix."), 100.0 * estimate / site[unit] - 100]
      end
    end
  end

  def leak
    script = File.join(Bench::ROOT, "examples/leak.rb")
    findings = recorded("--heap", script, env: {"DURATION" => @seconds.to_s}) { |file| Bench.report_json(file)["findings"] }
    puts findings.map { _1["message"] }
    require "objspace"
    truth = 2000 * ObjectSpace.memsize_of("1".ljust(4096, "."))
    rate = findings.find { _1["kind"] == "heap_growth" }&.fetch("bytes_per_second") || 0
    Bench.target("Error of the rate in percent", (100.0 * rate / truth - 100).abs, 25)
  end

  def recorded(flag, *arguments, env: {})
    Dir.mktmpdir("rbsight-bench") do |directory|
      file = File.join(directory, "run.rbsight")
      out = IO.popen(env, [Bench::RBSIGHT, "run", "-q", "-o", file, flag, "--", RbConfig.ruby, *arguments], &:read)
      yield file, out
    end
  end

  def bound
    sizes = [1_000_000, 10_000_000]
    unprofiled = sizes.map { peak_with(_1, nil) }
    rows = {"--heap" => {heap: true}, "--heap --alloc=1" => {heap: true, alloc: 1}}.map do |label, options|
      [label, *sizes.zip(unprofiled).map { |size, base| ((peak_with(size, options) - base) / 1e6).round(1) }]
    end
    Bench.table([["", *sizes.map { "MB added to #{_1} objects" }], *rows])
  end

  def peak_with(objects, options)
    Bench.isolated do
      Bench::Profilers::Ours.new(hz: 250, **options).start if options
      @kept = Array.new(objects) { Object.new }
      Bench.peak_memory_bytes
    end
  end
end

Bench.main(MemoryBench)
