# frozen_string_literal: true

# What a worker of Redmine holds when profiled, beside an unprofiled one that serves the same requests.

require_relative "support/command_line"
require_relative "../test/redmine/server"

class RedmineBenchmark
  CASES = {
    "memory" => "A worker after the requests and a full collection",
    "soak" => "A worker over time, at a light load: RSS in MB, and thousands of live objects"
  }.freeze
  OPTIONS = {
    modes: [%w[run continuous heap], "How to profile"],
    controls: [2, "Unprofiled servers, whose difference is the noise"],
    requests: [2000, "memory: requests for each server"],
    clients: [2, "Requests at once"],
    minutes: [30.0, "soak: its length"],
    pause: [1.0, "soak: seconds that each client rests after a request"]
  }.freeze
  RSS_ALLOWED_MB = 15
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

  def megabytes(memory) = (memory[:rss_kb] / 1024.0).round(1)
end

Bench.main(RedmineBenchmark, ruby: Redmine::Site::RUBY_RELEASE)
