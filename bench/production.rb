# frozen_string_literal: true

# What continuous mode costs a Rails application under Puma, with two workers of five threads, pushing to a mock.
#
#   ruby bench/production.rb [--ruby VERSION] [--period SECONDS] [--pairs N] [--warm ROUNDS] [--rounds ROUNDS]
#                            [--modes default,heap,slow]
#   ruby bench/production.rb --soak SECONDS [--pause SECONDS] [--unprofiled]     memory over time

require "net/http"
require "optparse"
require_relative "support/harness"
require_relative "../test/production/backend"

# A cluster that starts with recording paused.
class Cluster
  APP = File.join(Bench::ROOT, "test/production/app")
  TARGETS = %w[/posts /posts/7 /feed /posts/8 /feed].freeze

  attr_reader :master, :workers, :backend

  def self.run(env)
    Dir.mktmpdir("rbsight-bench") do |directory|
      Dir.chdir(directory) do
        cluster = new
        cluster.start(env)
        yield cluster
      ensure
        cluster.stop
      end
    end
  end

  def start(env)
    @backend = Backend.new { [200] }
    env = ENV.keys.grep(/\A(RBSIGHT|OTEL)_/).to_h { [_1, nil] }.merge(
      "RUBYLIB" => File.join(Bench::ROOT, "lib"), "GEM_PATH" => Gem.path.join(":"), "RAILS_ENV" => "production", "no_proxy" => "*",
      "RBSIGHT_DIR" => "profiles", "RBSIGHT_SIGNAL" => "XCPU", "RBSIGHT_PUSH" => "pyroscope=#{backend.url}", **env
    )
    system(env, RbConfig.ruby, File.join(APP, "seed.rb"), exception: true)
    @master = spawn(env, RbConfig.ruby, "-e", 'load Gem.activate_bin_path("puma", "puma")', "--", "--preload", "-w", "2", "-t", "5:5",
      "-b", "tcp://127.0.0.1:0", File.join(APP, "config.ru"), %i[out err] => "log", :pgroup => true)
    await { log.scan("booted").size == 2 }
    @workers = log.scan(/\(PID: (\d+)\) booted/).flatten.map(&:to_i)
    connect
    load_with(10)
  end

  def stop
    Process.kill("KILL", -master) && Process.wait(master) if master
    backend.close
  end

  # Five connections to each worker, so that both have the same work. Puma closes one after 999 requests.
  def connect
    @connections&.each(&:finish)
    places = workers.to_h { [_1, []] }
    await do
      connection = Net::HTTP.start("127.0.0.1", log[/127\.0\.0\.1:(\d+)/, 1], nil, keep_alive_timeout: 60)
      place = places.fetch(connection.get("/pid").body.to_i)
      (place.size < 5) ? place << connection : connection.finish
      places.values.all? { _1.size == 5 }
    end
    @connections = places.values.flatten
  end

  def pin_workers = workers.each { Bench.pin(_1) }

  def balanced? = @connections.map { _1.get("/pid").body }.tally.values == [5, 5]

  def toggle(pids = workers)
    expected = log.scan("recording to").size + pids.size
    Process.kill("XCPU", *pids)
    await { log.scan("recording to").size == expected }
  end

  # Returns the number of requests.
  def load_with(rounds, pause: 0)
    clients = @connections.map do |connection|
      Thread.new { (TARGETS * rounds).each { connection.get(_1).value || (pause > 0 && sleep(pause)) } }
    end
    clients.each(&:join).size * rounds * TARGETS.size
  end

  def load_for(seconds, pause: 0)
    deadline = Bench.now + seconds
    requests = 0
    while Bench.now < deadline
      connect if requests % 9000 == 0
      requests += load_with(1, pause: pause)
    end
    requests
  end

  def cpu_seconds(pids = workers, thread: //)
    tasks = pids.flat_map { Dir["/proc/#{_1}/task/*"] }
    tasks.sum { File.read("#{_1}/comm").match?(thread) ? File.read("#{_1}/schedstat").to_i : 0 } / 1e9
  end

  # The master's thread, and the helpers that it has waited for: fields 16 and 17, in hundredths of a second.
  def upload_cpu_seconds
    cpu_seconds([master], thread: /rbsight-push/) + File.read("/proc/#{master}/stat").rpartition(") ").last.split[13, 2].sum(&:to_i) / 100.0
  end

  def rss_mb(pid) = File.read("/proc/#{pid}/status")[/^VmRSS:\s*(\d+)/, 1].to_i / 1024.0

  def recordings = workers.map { Dir["profiles/*-#{_1}-*.rbsight"].sort }

  private

  def log = File.read("log")

  def await
    deadline = Bench.now + 120
    (Bench.now < deadline) ? sleep(0.01) : abort("Puma did not answer:\n#{log}") until yield
  end
end

MODES = {"default" => [{}, 1], "heap" => [{"RBSIGHT_HEAP" => "1"}, 3], "slow" => [{"RBSIGHT_SLOW" => "10"}, nil]}.freeze

# By the profiler's own clocks, over the workers' second period. Uploads are the master's.
def measure_directly(env, period)
  Cluster.run(env.merge("RBSIGHT_PERIOD" => period.to_s)) do |cluster|
    cluster.toggle
    requests = cluster.load_for(2 * period + 1)
    wait = Bench.now + 20
    sleep 0.1 until cluster.backend.attempts.count { _1.message.all(1).size == 4 } >= 4 || Bench.now > wait
    first, second = cluster.recordings.map { _1.first(2) }.transpose
    processes = second.flat_map { Bench.report_json(_1)["processes"] }
    cpu = processes.sum { _1["kernel_cpu_seconds"] }
    opening = first.flat_map { Bench.report_json(_1)["processes"] }
    {share: processes.sum { _1["overhead_cpu_seconds"] } / cpu,
     first: opening.sum { _1["overhead_cpu_seconds"] } / opening.sum { _1["kernel_cpu_seconds"] },
     push: cluster.upload_cpu_seconds / 2 / cpu,
     rate: second.sum { Bench.report_json(_1)["actual_rate"] } / 2.0, requests: requests / (2.0 * period + 1),
     stored: second.sum { File.size(_1) } / 2 * 60 / period, pushed: cluster.backend.attempts.sum { _1.body.bytesize } / 4 * 60 / period}
  end
end

# One worker records while the other does not, and then they swap. Both serve the same requests at the same time on
# one CPU, so its changes of speed cancel out, and the swap cancels what else sets them apart. Each swap begins a session
# at the rate that the budget settled on, and it has `warm` rounds of 50 requests to settle again.
def measure_by_alternating(env, rate, pairs:, warm:, rounds:)
  Cluster.run(env.merge("RBSIGHT_RATE" => rate.round.to_s)) do |cluster|
    ratio = lambda do
      cluster.toggle
      cluster.connect
      warm.times { cluster.load_with(1) }
      before = cluster.workers.map { cluster.cpu_seconds([_1]) }
      rounds.times { cluster.load_with(1) }
      first, second = cluster.workers.zip(before).map { |pid, seconds| cluster.cpu_seconds([pid]) - seconds }
      cluster.balanced? ? first / second : abort("A connection moved to the other worker; use fewer rounds")
    end
    cluster.pin_workers
    cluster.toggle(cluster.workers.last(1))
    Bench::Estimate.of(Array.new(pairs) { Math.sqrt(ratio.call / ratio.call) - 1 })
  end
end

def compare(modes:, period:, **alternation)
  percent = ->(share) { format("%.2f%%", share * 100) }
  results = modes.to_h { [_1, measure_directly(MODES.fetch(_1).first, period)] }
  rows = results.map do |mode, result|
    # Keeping slow requests has no switch to alternate.
    result[:alternating] = measure_by_alternating(MODES[mode].first, result[:rate], **alternation) if alternation[:pairs] > 0 && mode != "slow"
    [mode, result[:requests].round, "#{result[:rate].round} Hz", *result.values_at(:first, :share, :push).map(&percent), result[:alternating]&.percent || "-",
      *result.values_at(:stored, :pushed).map { "#{_1 / 1024} KB" }]
  end
  Bench.table([["Mode", "Requests/s", "Rate", "First period", "Second period", "Uploads", "On against off", "Stored/min/worker", "Pushed/min/worker"], *rows])
  results.each do |mode, result|
    next unless (limit = MODES[mode].last)

    # The profiler's own clocks miss the GVL hooks and the integrations' Ruby code, so both measures must hold.
    Bench.target("#{mode}, % of the workers' CPU with uploads", (result[:share] + result[:push]) * 100, limit)
    Bench.target("#{mode}, % on against off", result[:alternating].value * 100, limit) if result[:alternating]
  end
end

def soak(seconds, pause, unprofiled)
  env = {"RBSIGHT_HEAP" => "1", "RBSIGHT_SLOW" => "0.05", "RBSIGHT_PERIOD" => "5", "RBSIGHT_MAX_SIZE" => "1MB"}
  Cluster.run(unprofiled ? {} : env) do |cluster|
    cluster.toggle unless unprofiled
    requests = 0
    rows = (1..10).map do |step|
      requests += cluster.load_for(seconds / 10.0, pause: pause)
      cluster.backend.attempts.each { _1.body = nil }
      pids = [cluster.master, *cluster.workers]
      [seconds * step / 10, requests, *pids.map { cluster.rss_mb(_1).round(1) }, pids.sum { Dir.children("/proc/#{_1}/fd").size },
        Dir["profiles/*.rbsight"].sum { File.size?(_1).to_i } / 1024, cluster.backend.attempts.size]
    end
    Bench.table([["Seconds", "Requests", "Master MB", "Worker 0 MB", "Worker 1 MB", "Descriptors", "Directory KB", "Uploads"], *rows])
    Bench.target("Growth of RSS over the second half, %", (rows[9][2, 3].sum / rows[4][2, 3].sum - 1) * 100, 2)
  end
end

options = {ruby: "3.3.6", period: 60, pairs: 6, warm: 70, rounds: 70, modes: MODES.keys, pause: 0.0}
OptionParser.new do |parser|
  parser.on("--ruby VERSION")
  parser.on("--period SECONDS", Integer)
  parser.on("--pairs N", Integer)
  parser.on("--warm ROUNDS", Integer)
  parser.on("--rounds ROUNDS", Integer)
  parser.on("--unprofiled")
  parser.on("--modes LIST", Array)
  parser.on("--soak SECONDS", Integer)
  parser.on("--pause SECONDS", Float)
end.parse(ARGV, into: options)
Bench.use_ruby(options[:ruby])
rails = Bench.gem_version("puma", "sqlite3", "activerecord", "activejob", "railties") or abort "Rails could not be installed"
puts Bench.describe_machine, "Rails #{rails}", ""
options[:soak] ? soak(*options.values_at(:soak, :pause, :unprofiled)) : compare(**options.slice(:modes, :period, :pairs, :warm, :rounds))
