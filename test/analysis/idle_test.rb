# frozen_string_literal: true

require "time"
require_relative "analysis_helper"
require_relative "../redmine/database"

# Real servers that wait for work are idle, and what their work waits for is not.
class IdleTest < AnalysisTest
  JOBS = File.join(__dir__, "servers/jobs.rb")
  REST = 2.5

  def needs(*gems)
    missing = gems.select { Gem::Specification.find_all_by_name(_1).empty? }
    skip "#{missing.join(", ")} not installed; bin/setup installs them" if missing.any?
  end

  # Leaves the server alone for a while once the block is true, and returns the report on that time.
  def rest(*command, env: {}, &ready)
    pid = spawn(CLEAN_ENV.merge(env), RBSIGHT, "run", "-o", "a.rbsight", "--", RUBY, *command, :chdir => dir, %i[out err] => path("log"))
    begin
      wait_until("the server", timeout: 120) { ready.call || (Process.wait(pid, Process::WNOHANG) && flunk(File.read(path("log")))) }
      from = Time.now + 0.5
      sleep REST + 0.5
      to = Time.now
    ensure
      Process.kill("TERM", pid)
      Process.wait(pid)
    end
    json("--from", from.iso8601(3), "--to", to.iso8601(3))
  end

  def assert_idle(report, processes:)
    assert_operator report["processes"].size, :>=, processes
    assert_empty report["findings"].map { _1["kind"] } - ["cpu_starvation"]
    report["threads"].each do |thread|
      assert_operator thread["states"].values_at("io", "lock", "unknown").compact.sum, :<, REST * 0.2, thread.inspect
      assert_operator thread["states"].values.sum, :<=, report["seconds"] + 1e-6, thread.inspect
    end
  end

  def assert_the_job_waited
    wait = json["waits"].find { _1["function"] == "Delivery#perform" && _1["state"] == "io" }
    assert_operator wait.fetch("seconds"), :>, 0.2
  end

  def test_pitchfork
    needs "pitchfork"
    write_file("config.ru", "File.write('ready', ''); run ->(_) { [200, {}, []] }\n")
    write_file("server.rb", "worker_processes 1\nlisten '#{dir}/socket'\n")
    command = ["-e", 'load Gem.activate_bin_path("pitchfork", "pitchfork")', "--", "-E", "none", "-c", "server.rb"]
    assert_idle rest(*command) { File.read(path("log")).match?(/worker=0.* ready/) }, processes: 3
  end

  def test_solid_queue
    needs "solid_queue", "sqlite3"
    report = rest(JOBS, "solid_queue", env: {"DATABASE_URL" => "sqlite3:jobs.sqlite3?timeout=5000"}) { File.exist?(path("done")) }
    assert_idle report, processes: 3
    assert_the_job_waited
  end

  def test_good_job
    needs "good_job", "pg"
    database = Redmine::Database.new(dir)
    database.fill do
      env = database.environment.merge("DATABASE_URL" => "postgresql:///postgres?pool=10")
      assert_idle rest(JOBS, "good_job", env:) { File.exist?(path("done")) }, processes: 1
    end
    assert_the_job_waited
  ensure
    database&.remove
  end

  QUOTES = <<~'RUBY'
    require "async"
    require "async/http/internet"
    server = TCPServer.new("127.0.0.1", 0)
    pid = fork do
      loop do
        client = server.accept
        nil until client.gets == "\r\n"
        sleep 0.2
        client.write "HTTP/1.1 200 OK\r\nContent-Length: 2\r\nConnection: close\r\n\r\nok"
        client.close
      end
    end
    def fetch_quote(internet, port) = internet.get("http://127.0.0.1:#{port}/").read
    Sync do
      internet = Async::HTTP::Internet.new
      8.times { fetch_quote(internet, server.addr[1]) }
      internet.close
    end
    Process.kill(:KILL, pid)
    Process.wait(pid)
  RUBY

  def test_the_pool_of_async
    needs "async-http"
    rbsight!("run", "-q", "--fibers", "-o", "a.rbsight", "--", RUBY, write_file("app.rb", QUOTES))
    waits = json["fiber_waits"]
    assert_equal "Object#fetch_quote", waits.first["function"]
    assert_operator waits.first["seconds"], :>, 1.5
    assert_operator waits.drop(1).sum { _1["seconds"] }, :<, 0.2
  end

  def test_a_scheduler_that_hides_the_waits_is_pointed_out
    needs "async-http"
    rbsight!("run", "-q", "-o", "a.rbsight", "--", RUBY, write_file("app.rb", QUOTES))
    assert_includes json["notes"].join, "--fibers"
    refute_includes summary, "mostly idle"
  end
end
