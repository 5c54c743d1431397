# frozen_string_literal: true

require_relative "../test_helper"
require_relative "backend"

class ProductionTest < RbsightTest
  APP = File.join(__dir__, "app")
  # Nothing around the tests may give an upload another place to go. A slow machine must not time one out.
  BASE_ENV = ENV.keys.grep(/\AOTEL_|_proxy\z|\AREDIS/i).to_h { [_1, nil] }
    .merge("RUBYLIB" => File.join(ROOT, "lib"), "RAILS_ENV" => "production", "no_proxy" => "*", "RBSIGHT_PUSH_TIMEOUT" => "0").freeze
  PRELUDE = <<~RUBY
    require "rbsight"
    require "json"
    def cpu = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID)
    def wall = Process.clock_gettime(Process::CLOCK_MONOTONIC)
    # Like test/sampler's burn, it seldom reads the CPU clock.
    def spin(seconds)
      deadline = cpu + seconds
      while (left = deadline - cpu) > 0
        stop = wall + left
        1000.times { nil } while wall < stop
      end
    end
    def await = (sleep 0.02 until yield)
  RUBY

  def teardown
    @servers&.dup&.reverse_each { stop(_1) }
    @backends&.each(&:close)
  end

  def needs_gems(*names)
    missing = names.select { Gem::Specification.find_all_by_name(_1).empty? }
    skip "#{missing.join(", ")} not installed; bin/setup installs it" if missing.any?
  end

  def needs_push = (skip "built without libcurl" unless File.read(File.join(ROOT, "build/generated/libraries.h")).include?("libcurl"))

  def script(code, env: {}) = capture!(RUBY, write_file("script.rb", PRELUDE + code), env: BASE_ENV.merge(env))

  def backend(**options, &answer) = Backend.new(**options, &answer).tap { (@backends ||= []) << _1 }

  def start(*command, env: {}, log: "log")
    spawn(CLEAN_ENV.merge(BASE_ENV, env), *command, :chdir => dir, :pgroup => true, %i[out err] => path(log)).tap { (@servers ||= []) << _1 }
  end

  def stop(pid, signal = "TERM")
    Process.kill(signal, pid)
    waiter = Process.detach(@servers.delete(pid))
    Process.kill("KILL", -pid) unless waiter.join(60)
    waiter.value
  end

  def start_redis
    skip "redis-server is not installed; bin/setup installs it" unless system("redis-server --version", out: File::NULL, err: File::NULL)
    start("redis-server", "--port", "0", "--unixsocket", path("redis"), "--save", "", log: "redis.log")
    wait_until("Redis") { File.socket?(path("redis")) }
  end

  def gem_command(name) = [RUBY, "-e", "load Gem.activate_bin_path(#{name.inspect}, #{name.inspect})", "--"]

  def log = File.read(path("log"))

  def recordings(directory = "profiles") = Dir[path("#{directory}/*.rbsight")].sort

  # As `cat` would.
  def merged(directory = "profiles") = write_file("merged.rbsight", recordings(directory).map { File.binread(_1) }.join)

  def cpu_us(recording, name, *options) = total_under(collapsed(recording, *options), name)

  Span = Struct.new(:name, :text, :request, :count, :repeats, :requests, :latency, :duration_ns, :longest_ns, :stack) # standard:disable Lint/StructNewOverride

  def spans(name, *recordings)
    rows = capture!(File.join(ROOT, "build/test/programs/list_spans"), *recordings).out.lines(chomp: true).map { _1.split("\t") }
    rows.map { Span.new(*_1.first(3), *_1.drop(3).map(&:to_i)) }.select { _1.name == name }
  end

  def page_data(html) = Zlib.gunzip(html[%r{type="application/gzip">(.*?)</script>}, 1].unpack1("m"))

  def label_group(report, key, value) = report["labels"].find { _1["key"] == key && _1["value"] == value }
end
