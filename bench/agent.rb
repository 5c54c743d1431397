#!/usr/bin/env ruby
# frozen_string_literal: true

# `rbsight agent` on a cgroup of its own. Needs root.

require_relative "support/command_line"

class AgentBench
  CASES = {
    "fleet" => "CPU time and memory beside 50 Rubies",
    "churn" => "growth over short-lived processes",
    "sample" => "a sample's cost beside polling's",
    "kill" => "what SIGKILL leaves in the kernel"
  }.freeze
  OPTIONS = {seconds: [60, "Length of the fleet's run"], processes: [1000, "Short-lived processes"]}.freeze
  OBJECTS = File.join(Bench::ROOT, "build/test/programs/bpf_objects")
  BUSY = "load #{File.join(Bench::ROOT, "bench/workloads/cpu_deep.rb").dump}; puts; $stdout.flush; loop { CpuDeep.run }".freeze
  IDLE = "4.times { Thread.new { sleep } }; puts; $stdout.flush; loop { sleep 1 }"

  def initialize(seconds:, processes:)
    @seconds = seconds
    @processes = processes
    system("make", "-s", "-C", Bench::ROOT, "build/test/programs/bpf_objects", exception: true)
    # The kernel times BPF programs for as long as this program lives, which is until we end.
    @timer = IO.popen([OBJECTS, "time"], "r+")
    @timer.gets or abort "the kernel does not time BPF programs"
  end

  # Runs each case.
  def around
    mount = File.read("/proc/mounts")[/^\S+ (\S+) cgroup2 rw/, 1] or abort "no writable cgroup2 is mounted"
    @cgroup = File.join(mount, File.read("/proc/self/cgroup")[/^0::(.*)/, 1], "rbsight-bench-#{Process.pid}")
    @children = []
    Dir.mkdir(@cgroup)
    yield
  ensure
    @children&.dup&.each { finish(_1, "KILL") }
    Dir.rmdir(@cgroup) if @cgroup && Dir.exist?(@cgroup)
  end

  private

  def fleet
    targets = Array.new(48) { ruby(IDLE) } + Array.new(2) { ruby(BUSY) }
    agent = start_agent
    sleep 5
    used = spent(agent, targets) { sleep @seconds }
    peak = megabytes(agent, "VmHWM")
    kernel = details(agent, "map_id", "memlock").sum / 1e6
    report = stop(agent)
    Bench.table([
      ["processes", "samples", "lost", "targets, s", "agent, ms", "BPF, ms", "peak RSS, MB", "kernel maps, MB"],
      [report["processes"].size, report["samples"], report["lost_samples"], used[:targets].round(1), (used[:user] * 1e3).round,
        (used[:kernel] * 1e3).round, peak.round(1), kernel.round(1)]
    ])
    Bench.target("Agent and BPF, % of the targets' CPU time", (used[:user] + used[:kernel]) / used[:targets] * 100, 1)
    Bench.target("Agent's peak RSS, MB", peak, 50)
  end

  def churn
    agent = start_agent("--period", "5")
    rows = [@processes / 5, @processes / 2, @processes / 2].each_with_object([]) do |size, seen|
      (size / 10).times { Array.new(10) { launch("sleep 0.25") }.each { Process.wait(@children.delete(_1)) } }
      sleep 2.5
      seen << [size + (seen.last&.first || 0), megabytes(agent, "RssAnon").round(2), megabytes(agent, "VmRSS").round(2), Dir["/proc/#{agent}/fd/*"].size]
    end
    Bench.table([["processes so far", "heap, MB", "RSS, MB", "descriptors"], *rows])
    puts "#{stop(agent)["processes"].size} of them are in the recordings"
    # The ring's pages join the RSS as they are first used, up to its fixed size.
    Bench.target("Growth of the heap over #{@processes} processes, MB", rows.last[1] - rows.first[1], 0.5)
  end

  def sample
    target = ruby(BUSY)
    costs = %w[poll bpf].to_h do |engine|
      recorder = keep(spawn(Bench::RBSIGHT, "record", "-q", "--engine", engine, "-p", target.to_s, "-o", "#{engine}.rbsight"))
      sleep 2
      used = spent(recorder, [target]) { sleep @seconds / 3.0 }
      finish(recorder)
      rate = Bench.report_json("#{engine}.rbsight")["actual_rate"]
      samples = rate * ((engine == "bpf") ? used[:targets] : used[:wall])
      [engine, used.values_at(:user, :kernel).map { (_1 / samples * 1e6).round(1) }]
    end
    Bench.table([["engine", "recorder, µs a sample", "BPF, µs a sample"], *costs.map(&:flatten)])
    Bench.target("A sample's cost over polling's", costs["bpf"].sum / costs["poll"].sum, 1)
  end

  def kill
    ruby(BUSY)
    agent = start_agent
    held = %w[prog map link].flat_map { |kind| details(agent, "#{kind}_id", "#{kind}_id").uniq.map { [kind, _1.to_s] } }
    finish(agent, "KILL")
    sleep 2
    Bench.target("Of #{held.size} programs, maps and links, left after SIGKILL", IO.popen([OBJECTS, *held.flatten], &:readlines).size, 0)
  end

  def keep(pid) = pid.tap { @children << pid }

  def launch(code, **options)
    keep(spawn("sh", "-c", 'echo $$ > "$0/cgroup.procs" && exec "$@"', @cgroup, RbConfig.ruby, "--disable-gems", "-e", code, **options))
  end

  def ruby(code) = IO.pipe { |reader, out| launch(code, out:).tap { reader.gets } }

  def start_agent(*options)
    keep(spawn(Bench::RBSIGHT, "agent", "-q", "--cgroup", @cgroup, "-o", "spool", *options)).tap { sleep 0.1 until Dir.exist?("spool") }
  end

  def finish(pid, signal = "TERM")
    Process.kill(signal, pid)
    Process.wait(@children.delete(pid))
  end

  def stop(agent)
    finish(agent)
    JSON.parse(IO.popen([Bench::RBSIGHT, "report", *Dir["spool/*.rbsight"], "-f", "json"], &:read))
  end

  def cpu(pid) = Dir["/proc/#{pid}/task/*/schedstat"].sum { File.read(_1).to_i } / 1e9

  def megabytes(pid, key) = File.read("/proc/#{pid}/status")[/^#{key}:\s*(\d+)/, 1].to_i * 1024 / 1e6

  # The numbers under `key` of the process's BPF objects of one kind.
  def details(pid, kind, key)
    texts = Dir["/proc/#{pid}/fdinfo/*"].filter_map { File.read(_1) if File.exist?(_1) }
    texts.grep(/^#{kind}:/).filter_map { _1[/^#{key}:\s*(\d+)/, 1]&.to_i }
  end

  def spent(profiler, targets)
    read = -> { {wall: Bench.now, user: cpu(profiler), kernel: details(profiler, "prog_id", "run_time_ns").sum / 1e9, targets: targets.sum { cpu(_1) }} }
    before = read.call
    yield
    read.call.merge(before) { |_, after, earlier| after - earlier }
  end
end

Bench.main(AgentBench)
