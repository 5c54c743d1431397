#!/usr/bin/env ruby
# frozen_string_literal: true

# `rbsight record` beside rbspy. Needs the right to read a sibling process.

require_relative "support/command_line"

class OutsideBench
  CASES = {
    "cost" => "CPU time a sample, and samples delivered",
    "slowdown" => "what the target loses",
    "idle" => "what 200 sleeping threads add",
    "attach" => "the time of a whole snapshot",
    "torn" => "stacks that never existed"
  }.freeze
  OPTIONS = {seconds: [10, "Length of a recording"], pairs: [120, "On/off pairs of slowdown"]}.freeze
  RATE = 100

  # `command` gives the command line that records a pid, and `stacks` reads its result as {stack => weight}.
  Profiler = Struct.new(:name, :command, :stacks, :samples)

  def initialize(seconds:, pairs:)
    @seconds = seconds
    @pairs = pairs
    @rbspy_path = install_rbspy
    puts IO.popen([rbspy_path, "--version"], &:read) if rbspy_path
  end

  private

  attr_reader :rbspy_path

  def cost
    rows = with_target("cpu_deep", "CpuDeep.run") do |pid|
      [rbsight, rbsight("--pause"), rbspy("--nonblocking"), rbspy].compact.map { [_1.name, *measure(_1, pid)] }
    end
    Bench.table([["cpu_deep, #{RATE} Hz, #{@seconds} s", "µs of CPU a sample, start and exit included", "samples delivered"],
      *rows.map { |name, cpu, samples| [name, (cpu / samples * 1e6).round(1), percent(samples.fdiv(RATE * @seconds))] }])
    ours, _, *theirs = rows.map { |_, cpu, samples| cpu / samples }
    Bench.target("CPU a sample, in percent of rbspy's at its cheapest", ours / theirs.min * 100, 1) if theirs.any?
    Bench.target("Samples missed, in percent", 100 - rows[0][2] * 100.0 / (RATE * @seconds), 1)
  end

  # The target stops and continues the profiler, and times the same work under both.
  def slowdown
    rows = [rbsight, rbspy("--nonblocking")].compact.map { [_1.name, Bench::Estimate.of(slowdowns(_1))] }
    Bench.table([["cpu_deep, #{RATE} Hz", "added wall time"], *rows.map { |name, estimate| [name, estimate.percent] }])
    Bench.target("Slowdown with its error, in percent", rows[0][1].sum * 100, 1)
  end

  def idle
    rows = {"1 busy" => "ThreadsIdle.at_depth { loop { ThreadsIdle.busy(10_000) } }", "1 busy, 200 asleep" => "ThreadsIdle.run"}.map do |name, work|
      cpu, ticks = with_target("threads_idle", work) { measure(rbsight, _1) }
      [name, cpu / ticks * 1e6]
    end
    Bench.table([["threads_idle, #{RATE} Hz", "µs of CPU a tick"], *rows.map { |name, cost| [name, cost.round(1)] }])
    puts format("Each sleeping thread adds %.2f µs a tick", (rows[1][1] - rows[0][1]) / 200)
  end

  def attach
    rows = with_target("cpu_deep", "CpuDeep.run") do |pid|
      {"rbsight" => Bench::RBSIGHT, "rbspy" => rbspy_path}.compact.map do |name, program|
        [name, Bench::Estimate.of(Array.new(11) { wall_seconds { quietly(program, "snapshot", "--pid", pid) } }).value * 1000]
      end
    end
    Bench.table([["a whole snapshot", "ms"], *rows.map { |name, time| [name, time.round(1)] }])
    Bench.target("Attaching, in ms", rows[0][1], 100)
  end

  def torn
    rows = with_target("torn", "Torn.run") do |pid|
      [rbsight, rbsight("--pause"), rbspy("--nonblocking")].compact.map do |profiler|
        quietly(*profiler.command.call(pid, 1000, (@seconds + 1) / 2))
        stacks = profiler.stacks.call
        [profiler.name, stacks.sum { |stack, weight| impossible?(stack) ? weight : 0 }.fdiv(stacks.values.sum)]
      end
    end
    Bench.table([["torn, 1000 Hz", "impossible stacks"], *rows.map { |name, share| [name, percent(share)] }])
    Bench.target("Impossible stacks, in percent", rows[0][1] * 100, 0.5)
    Bench.target("The same with --pause", rows[1][1] * 100, 0)
  end

  def rbsight(*options)
    Profiler.new(["rbsight", *options].join(" "),
      ->(pid, rate, seconds) { [Bench::RBSIGHT, "record", "-q", "-p", pid, "-r", rate, "-d", seconds, "-o", "out.rbsight", *options] },
      -> { parse(IO.popen([Bench::RBSIGHT, "report", "out.rbsight", "-f", "collapsed", "--metric", "wall"], &:read)) },
      -> { Bench.report_json("out.rbsight").then { _1["samples"] / _1["threads"].size } })
  end

  def rbspy(*options)
    stacks = -> { parse(File.read("out.txt")) }
    rbspy_path && Profiler.new(["rbspy", *options].join(" "),
      ->(pid, rate, seconds) { [rbspy_path, "record", "--silent", "-p", pid, "-r", rate, "-d", seconds, "-f", "out.txt", "-o", "collapsed", "--raw-file", "raw.gz", *options] },
      stacks, -> { stacks.call.values.sum })
  end

  def install_rbspy
    program = File.join(Bench::CACHE, "consumers/conda/bin/rbspy")
    system(File.join(Bench::ROOT, "bin/consumers"), out: :err) unless File.exist?(program)
    File.exist?(program) ? program : Bench.missing("rbspy")
  end

  def parse(collapsed)
    collapsed.lines.map { _1.rpartition(" ") }.each_with_object(Hash.new(0)) { |(stack, _, weight), sums| sums[stack] += weight.to_i }
  end

  def impossible?(stack)
    chain = stack.scan(/\b[ab]\d+\b|\(unknown\)/)
    chain != Array.new(chain.size) { "#{chain[0][0]}#{_1}" }
  end

  def percent(share) = format("%.2f%%", share * 100)

  # A target and its profiler get a CPU each. On a shared one they would take turns, and no read would be torn.
  def on_cpu(index)
    list = File.read("/proc/self/status")[/^Cpus_allowed_list:\s*(\S+)/, 1].scan(/\d+/)
    ["taskset", "--cpu-list", list[index]]
  end

  def quietly(*command) = system(*on_cpu(0), *command.map(&:to_s), out: File::NULL, err: File::NULL, exception: true)

  def wall_seconds
    start = Bench.now
    yield
    Bench.now - start
  end

  def measure(profiler, pid) = [Bench.cpu_seconds { quietly(*profiler.command.call(pid, RATE, @seconds)) }, profiler.samples.call]

  def with_target(workload, work)
    IO.popen([*on_cpu(-1), RbConfig.ruby, "-r", File.join(Bench::ROOT, "bench/workloads", workload), "-e", "puts; $stdout.flush; loop { #{work} }"]) do |target|
      target.gets
      sleep 0.3
      yield target.pid
    ensure
      Process.kill("KILL", target.pid)
    end
  end

  def slowdowns(profiler)
    elsewhere = on_cpu(0)
    Bench.isolated(pinned: true) do
      Bench.workload("cpu_deep")
      scale = 0.05 * 0.05 / Array.new(3) { wall_seconds { CpuDeep.run(0.05) } }.min
      pid = spawn(*elsewhere, *profiler.command.call(Process.pid, RATE, 60).map(&:to_s), out: File::NULL, err: File::NULL)
      sleep 1
      Array.new(@pairs) do |index|
        times = %w[CONT STOP].rotate(index).to_h { [_1, Process.kill(_1, pid) && wall_seconds { CpuDeep.run(scale) }] }
        times["CONT"] / times["STOP"] - 1
      end
    ensure
      Process.kill("KILL", pid) if pid
    end
  end
end

Bench.main(OutsideBench)
