#!/usr/bin/env ruby
# frozen_string_literal: true

# What sampling costs, beside the peers. `ruby bench/overhead.rb --help` lists the cases.

require_relative "support/command_line"
require_relative "support/methods"
require_relative "support/profilers"

class OverheadBench
  CASES = {
    "deep100" => "cpu_deep's stack at 100 Hz",
    "deep1000" => "cpu_deep's stack at 1 kHz",
    "idle" => "what 200 idle threads add",
    "gvl" => "gvl_pingpong on one core, also with --timeline",
    "size" => "the files that gvl_pingpong leaves",
    "memory" => "peak memory of a run, and of one ten times longer"
  }.freeze
  OPTIONS = {
    only: [Bench::Profilers::BY_NAME.keys, "Profilers to run"],
    rounds: [5, "Processes for each profiler"],
    seconds: [2.0, "Length of a window of the gap method"],
    pairs: [20, "On/off pairs in each process"]
  }.freeze
  SAMPLERS = %w[rbsight rperf stackprof vernier pf2].freeze
  HEADING = ["", "added CPU", "with stop and write", "delivered Hz", "µs a sample", "with stop and write", "start, ms"].freeze

  Entry = Struct.new(:label, :name, :options, :windows) do
    def profiler = Bench::Profilers::BY_NAME.fetch(name).new(**options)

    def estimate(field) = Bench::Estimate.of(windows.map(&field))

    def median(field) = estimate(field).value

    def rate = windows.first.rate && median(:rate)

    def per_sample_us(field) = median(field) / rate * 1e6
  end

  def initialize(only:, rounds:, seconds:, pairs:)
    @rounds = rounds
    @seconds = seconds
    @pairs = pairs
    @versions = Bench::Profilers::BY_NAME.slice(*only).transform_values(&:version).compact
    puts @versions.map { _1.join(" ") }.join(", ")
  end

  private

  def deep100 = deep(100, 0.5)

  def deep1000 = deep(1000, 1.0)

  def deep(hz, limit)
    Bench.workload("cpu_deep")
    results = measure(SAMPLERS.map { entry(_1, hz:) }) { gap(_1, CpuDeep) }
    compare(results, "rbsight", SAMPLERS - ["rbsight"], limit, "cost a sample") { |row, field| row.per_sample_us(field) }
  end

  def idle
    Bench.workload("threads_idle")
    ours = [250, 1000].product(%w[alone idle]).map { |hz, company| entry("rbsight", "rbsight #{hz} Hz, #{company}", hz:) }
    results = measure(ours + %w[vernier pf2].map { entry(_1, "#{_1} 1000 Hz, idle", hz: 1000) }) do |row|
      ThreadsIdle.setup if row.label.end_with?("idle")
      gap(row, ThreadsIdle)
    end
    [250, 1000].product(%i[running total]).each do |hz, field|
      alone, idle = results.values_at("rbsight #{hz} Hz, alone", "rbsight #{hz} Hz, idle")
      Bench.target("Points added at #{hz} Hz#{suffix(field)}", (idle.median(field) - alone.median(field)) * 100, 0.2) if alone && idle
    end
  end

  def gvl_entries
    [entry("rbsight", hz: 250), entry("rbsight", "rbsight --timeline", hz: 250, timeline: true),
      entry("rperf", hz: 250, mode: :wall), entry("vernier", hz: 250), entry("gvl-tracing", hz: 250)].compact
  end

  def gvl
    Bench.workload("gvl_pingpong")
    results = measure(gvl_entries, per_sample: false, pinned: true) do |row|
      scale = Bench::Methods.scale_for(GvlPingpong, 0.03)
      profiler = row.profiler
      Bench::Methods.warm_up(profiler) { GvlPingpong.run(scale) }
      Bench::Methods.pairs(profiler, count: @pairs) { GvlPingpong.run(scale) }
    end
    compare(results, "rbsight", %w[rperf vernier gvl-tracing], 0.25, "added CPU") { |row, field| row.median(field) }
    compare(results, "rbsight --timeline", %w[gvl-tracing], 1 / 3.0, "added CPU") { |row, field| row.median(field) }
  end

  def size
    Bench.workload("gvl_pingpong")
    sizes = gvl_entries.to_h do |row|
      [row.label, attempt(row, pinned: true) { Bench::Methods.warm_up(row.profiler) { GvlPingpong.run(0.5) }[:bytes] }]
    end.compact
    Bench.table([["", "kB for 35,000 round trips"], *sizes.map { |label, bytes| [label, (bytes / 1e3).round(1)] }])
    ours, theirs = sizes.values_at("rbsight --timeline", "gvl-tracing")
    Bench.target("\nrbsight --timeline over gvl-tracing, file size", ours.fdiv(theirs), 0.1) if ours && theirs
  end

  # The peak is read before the profiler stops: writing a report is not part of a long run.
  def memory
    Bench.workload("cpu_deep")
    lengths = [@seconds, @seconds * 10]
    rows = SAMPLERS.filter_map { entry(_1, hz: 1000) }.filter_map do |row|
      attempt(row, timeout: 300 + lengths.last) { peaks_after(lengths, row.profiler) }&.unshift(row.label)
    end
    rows << ["unprofiled", *Bench.isolated { peaks_after(lengths, nil) }]
    Bench.table([["", *lengths.map { "MB added after #{_1} s" }], *rows])
  end

  def peaks_after(lengths, profiler)
    CpuDeep.run(0.2)
    before = Bench.peak_memory_bytes
    profiler&.start
    began = Bench.now
    lengths.map do |seconds|
      CpuDeep.run(0.02) until Bench.now - began >= seconds
      ((Bench.peak_memory_bytes - before) / 1e6).round(1)
    end
  end

  def entry(name, label = name, **options) = @versions[name] && Entry.new(label, name, options, [])

  def gap(row, workload)
    profiler = row.profiler
    place = workload.method(:at_depth)
    Bench::Methods.warm_up(profiler) { place.call { sleep 0.03 } }
    [Bench::Methods.gap(profiler, seconds: @seconds, place:)]
  end

  def attempt(row, **options, &block)
    Bench.isolated(**options, &block)
  rescue Bench::Failure => error
    puts "#{row.label} failed: #{error.message}"
  end

  # The profilers take turns, so that a change in the machine's load falls on them all.
  def measure(entries, per_sample: true, **options)
    entries = entries.compact
    @rounds.times do |round|
      entries.rotate(round).each { |row| row.windows.concat(attempt(row, **options) { yield row } || []) }
    end
    entries.reject! { _1.windows.empty? }
    rows = [HEADING, *entries.map { cells(_1) }]
    Bench.table(per_sample ? rows : rows.map { _1.values_at(0, 1, 2, 6) })
    puts
    entries.to_h { [_1.label, _1] }
  end

  def cells(row)
    fields = %i[running total]
    sampling = row.rate&.positive? ? [row.rate.round, *fields.map { row.per_sample_us(_1).round(1) }] : [nil] * 3
    [row.label, *fields.map { row.estimate(_1).percent }, *sampling, (row.median(:start_seconds) * 1e3).round(2)]
  end

  def compare(results, label, peers, limit, what)
    ours = results[label]
    rivals = results.values_at(*peers).compact
    return unless ours && rivals.any?

    %i[running total].each do |field|
      best = rivals.min_by { yield _1, field }
      title = "#{label} over #{best.label}, #{what}#{suffix(field)}"
      next puts "#{title}: lost in the noise; use more rounds" unless yield(best, field).positive?

      Bench.target(title, yield(ours, field) / yield(best, field), limit)
    end
  end

  def suffix(field) = (field == :total) ? " with stop and write" : ""
end

Bench.main(OverheadBench)
