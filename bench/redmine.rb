# frozen_string_literal: true

# What a worker of Redmine holds and costs when profiled, beside an unprofiled one that serves the same requests.

require_relative "support/command_line"
require_relative "../test/redmine/server"

class RedmineBenchmark
  CASES = {
    "memory" => "A worker after the requests and a full collection",
    "cost" => "A warm worker's CPU time for the same requests",
    "soak" => "A worker over time, at a light load: RSS in MB, and thousands of live objects"
  }.freeze
  OPTIONS = {
    modes: [%w[run continuous heap], "How to profile"],
    controls: [2, "Unprofiled servers, whose difference is the noise"],
    requests: [2000, "memory, cost: requests for each server"],
    clients: [2, "Requests at once"],
    minutes: [30.0, "soak: its length"],
    pause: [1.0, "soak: seconds that each client rests after a request"]
  }.freeze
  RSS_ALLOWED_MB = 15
  HEAP_ALLOWED_PERCENT = 5
  COST_ROUNDS = 10
  SOAK_ROWS = 10

  def initialize(modes:, controls:, requests:, clients:, minutes:, pause:)
    @modes = [:unprofiled] * controls + modes.map(&:to_sym)
    @requests, @clients, @minutes, @pause = requests, clients, minutes, pause
    Redmine::Site.set_up
  end

  def around
    Redmine::Server.run(@modes, Dir.pwd) do |servers|
      @servers = servers.to_h { [_1, Redmine::Mix.new] }
      yield
    end
  end

  def memory
    send_to_each(@requests)
    held = @servers.keys.to_h { [_1, _1.memory] }
    rows = held.map { |server, memory| [server.mode, memory[:controllers], memory[:objects], memory[:heap_pages], megabytes(memory)] }
    Bench.table([["Mode", "Live controllers", "Live objects", "Heap pages", "RSS, MB"], *rows])
    controls, profiled = held.partition { |server, _| server.mode == :unprofiled }
    puts
    profiled.each do |server, memory|
      Bench.target("#{server.mode}: added controllers", memory[:controllers] - controls.map { _2[:controllers] }.max, 0)
      Bench.target("#{server.mode}: added RSS, MB", megabytes(memory) - controls.sum { megabytes(_2) } / controls.size, RSS_ALLOWED_MB)
    end
  end

  def cost
    send_to_each(@requests / 2)
    rounds = Array.new(COST_ROUNDS) do
      before = @servers.keys.map(&:worker_cpu_seconds)
      send_to_each(@requests / 2 / COST_ROUNDS)
      @servers.keys.map(&:worker_cpu_seconds).zip(before).map { _1 - _2 }
    end
    controls = @modes.count(:unprofiled)
    added = @modes.each_index.map { |i| Bench::Estimate.of(rounds.map { _1[i] * controls / _1.first(controls).sum - 1 }) }
    rows = @servers.keys.zip(added).map { |server, estimate| [server.mode, estimate.percent, reported_cost(server)] }
    Bench.table([["Mode", "Added CPU", "By its own report, with the warm-up"], *rows])
    puts
    Bench.target("heap: added CPU in percent", added[@modes.index(:heap)].value * 100, HEAP_ALLOWED_PERCENT) if @modes.include?(:heap)
  end

  def soak
    began = Bench.now
    sent = 0
    rows = (1..SOAK_ROWS).map do |row|
      sent += send_to_each(@clients * 5, pause: @pause) while Bench.now - began < @minutes * 60 * row / SOAK_ROWS
      held = @servers.keys.map(&:memory).map { "#{megabytes(_1)}, #{_1[:objects] / 1000}" }
      [((Bench.now - began) / 60).round, sent, *held].tap { warn _1.join("; ") }
    end
    Bench.table([["Minute", "Requests", *@modes], *rows])
  end

  private

  def send_to_each(count, pause: 0)
    @servers.map { |server, mix| Thread.new { mix.send_to(server.port, count, clients: @clients, pause: pause) } }.each(&:join)
    count
  end

  def reported_cost(server)
    return "" if server.recordings.size != 1

    worker = Bench.report_json(server.recordings.first)["processes"].find { _1["pid"] == server.worker_pid }
    format("%.1f%%", 100 * worker["overhead_cpu_seconds"] / (worker["kernel_cpu_seconds"] - worker["overhead_cpu_seconds"]))
  end

  def megabytes(memory) = (memory[:rss_kb] / 1024.0).round(1)
end

Bench.main(RedmineBenchmark, ruby: Redmine::Site::RUBY_RELEASE)
