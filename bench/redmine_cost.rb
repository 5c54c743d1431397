# frozen_string_literal: true

# What each profiler adds to a worker of Redmine. Forks of one warm process take turns on one CPU at the same
# request, in random order, since the machine's speed changes by a tenth from one second to the next.

# rperf needs Ruby 3.4.
ENV["RBSIGHT_REDMINE_RUBY"] ||= "3.4.8"

require_relative "support/command_line"
require_relative "support/redmine_workers"

class RedmineCostBenchmark
  OURS = %w[continuous continuous_50hz run heap].freeze
  PEERS = %w[datadog rperf vernier stackprof].freeze
  CASES = {"cost" => "Added CPU, latency, RSS and bytes"}.freeze
  OPTIONS = {
    modes: [OURS + PEERS, "Profilers, beside two workers without any"],
    blocks: [6, "Blocks of requests, whose spread gives the error"],
    requests: [200, "Requests in a block, for each worker"],
    warm: [200, "Requests before those, for the parent and again for each worker"]
  }.freeze
  # Of its own turns, after which a worker writes or uploads a period.
  PERIOD_SECONDS = 60

  # `usages` are from the start of each block, the end of the last, and after the profiler has stopped.
  Record = Struct.new(:worker, :backend, :usages, :latencies) do
    def mode = worker.mode

    def gains(key) = usages.each_cons(2).map { _2[key] - _1[key] }

    # What is put off until the stop is shared among the blocks.
    def cpu_by_block = gains(:cpu).then { |*blocks, stop| blocks.map { _1 + stop / blocks.size } }

    def rss = usages[-2][:rss]

    def p99 = latencies.sort[latencies.size * 99 / 100]

    def stored_bytes = Dir[File.join(worker.directory, "*")].sum { File.size(_1) }
  end

  def initialize(modes:, blocks:, requests:, warm:)
    @versions = (modes & PEERS).to_h { [_1, Bench.gem_version(_1)] }
    @modes = %w[none none] + modes - @versions.select { _2.nil? }.keys
    @blocks, @requests, @warm = blocks, requests, warm
    @mix = Redmine::Mix.new
    Redmine::Site.set_up
  end

  def cost
    Bench::RedmineWorkers.open do |workers|
      @mix.send_to(workers.port, @warm)
      @records = @modes.map { start(workers, _1) }
      measure
      report
    end
  end

  private

  def start(workers, mode)
    backend = workers.fork("backend")
    worker = workers.fork(mode, gems: [mode] & PEERS, period: PERIOD_SECONDS * @modes.size, backend: "http://127.0.0.1:#{backend.port}")
    worker.take_turn { Record.new(worker, backend, [], []) }
  end

  def measure
    serve(@warm)
    @warm_seconds = seconds_served
    @records.each { _1.latencies.clear }
    note("usage")
    @blocks.times do |block|
      serve(@requests)
      note("usage")
      warn "Block #{block + 1}: #{@records.map { format("%s %.2f s", _1.mode, _1.gains(:cpu).last) }.join(", ")}"
    end
    note("stop")
  end

  def serve(count)
    count.times do
      _, path = @mix.draw
      @records.shuffle.each do |record|
        record.worker.take_turn do |worker|
          began = Bench.now
          Redmine::Mix.get(worker.port, path)
          record.latencies << Bench.now - began
        end
      end
    end
  end

  def note(question) = @records.each { |record| record.usages << record.worker.take_turn { _1.ask(question) } }

  def controls = @records.first(2)

  def control(&) = controls.sum(&) / controls.size.to_f

  def seconds_served = control { _1.latencies.sum }

  # The mean, since a median would leave out what comes in bursts.
  def added_cpu(record)
    bases = controls.map(&:cpu_by_block).transpose.map { _1.sum / _1.size }
    added = record.cpu_by_block.sum / bases.sum - 1
    squares = record.cpu_by_block.zip(bases).sum { |own, base| (own / base - 1 - added)**2 }
    Bench::Estimate.new(added, Math.sqrt(squares / (@blocks - 1) / @blocks))
  end

  # The rate, and the CPU time that it says it took as a share of the rest, over its whole life.
  def own_report(record)
    report = Bench.report_json(record.worker.directory)
    process = report["processes"].first
    [report["actual_rate"], process["overhead_cpu_seconds"] / (process["kernel_cpu_seconds"] - process["overhead_cpu_seconds"])]
  end

  def row(record)
    kilobytes = [record.stored_bytes, record.backend.ask("usage")[:bytes]].map { (_1 * 60 / (@warm_seconds + seconds_served) / 1000).round }
    rate, share = own_report(record) if OURS.include?(record.mode)
    [[record.mode, *@versions[record.mode]].join(" "), added_cpu(record).percent,
      format("%+.2f%%", 100 * (record.gains(:gc).sum - control { _1.gains(:gc).sum }) / control { _1.gains(:cpu).sum }),
      share && format("%.2f%%", 100 * share), rate&.round, format("%+.1f%%", 100 * added_p99(record)), added_megabytes(record).round(1), *kilobytes]
  end

  def added_p99(record) = record.p99 / control(&:p99) - 1

  def added_megabytes(record) = (record.rss - control(&:rss)) / 1024**2

  def report
    puts format("Unprofiled: %.1f ms of CPU a request, p99 %.0f ms, %.0f MB.", 1000 * control { _1.gains(:cpu).sum } / @blocks / @requests,
      1000 * control(&:p99), control(&:rss) / 1024**2), ""
    Bench.table([["", "Added CPU", "Of it in the GC", "By its own report", "Hz", "p99", "RSS, MB", "Stored, kB a minute", "Uploaded"], *@records.map { row(_1) }])
    puts
    cheapest_peer = @records.select { PEERS.include?(_1.mode) }.map { added_cpu(_1).value }.min
    {"continuous_50hz" => 1, "run" => 2, "heap" => 5}.each do |mode, percent|
      record = @records.find { _1.mode == mode } or next
      Bench.target("#{mode}: added CPU in percent", 100 * added_cpu(record).value, percent)
      judge(record, cheapest_peer) unless mode == "heap"
    end
  end

  def judge(record, cheapest_peer)
    added = added_cpu(record).value
    Bench.target("#{record.mode}: against the cheapest peer", added / cheapest_peer, 0.2) if cheapest_peer && record.mode != "run"
    Bench.target("#{record.mode}: p99's change in percent", 100 * added_p99(record).abs, 1)
    Bench.target("#{record.mode}: added RSS in MB", added_megabytes(record), 10)
    Bench.target("#{record.mode}: error of its own report in points", 100 * (own_report(record).last - added).abs, 0.3)
  end
end

Bench.main(RedmineCostBenchmark, ruby: Redmine::Site::RUBY_RELEASE)
