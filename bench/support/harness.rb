# frozen_string_literal: true

require "etc"
require "json"
require "rbconfig"
require "tmpdir"

# What the benchmarks share: a Ruby to run on, processes to measure in, statistics and tables.
module Bench
  ROOT = File.expand_path("../..", __dir__)
  RBSIGHT = File.join(ROOT, "build/rbsight")
  CACHE = File.join(Dir.home, ".cache/rbsight")
  DEFAULT_RUBY = "3.4.8"
  MISSING = "could not be installed, and is left out"

  Failure = Class.new(StandardError)

  # A median, and its standard error as the quartiles suggest it. One or two values have none.
  Estimate = Struct.new(:value, :error) do
    def self.of(values)
      sorted = values.sort
      at = ->(share) { (share * (sorted.size - 1)).then { (sorted[_1.floor] + sorted[_1.ceil]) / 2.0 } }
      new(at[0.5], (sorted.size < 3) ? Float::NAN : 0.93 * (at[0.75] - at[0.25]) / Math.sqrt(sorted.size))
    end

    def percent = format("%.2f%% ±%s", value * 100, error.nan? ? "?" : format("%.2f", error * 100))
  end

  class << self
    # Starts this script again on one of bin/rubies' Rubies, unless it is on it, and builds rbsight for it.
    def use_ruby(version = DEFAULT_RUBY)
      unless version == RUBY_VERSION
        ruby = IO.popen([File.join(ROOT, "bin/rubies"), version], &:read).chomp
        abort "Ruby #{version} could not be installed" if ruby.empty?
        exec({"PATH" => "#{File.dirname(ruby)}:#{ENV["PATH"]}"}, ruby, $PROGRAM_NAME, *ARGV)
      end
      system("make", "-s", "-C", ROOT, "extension", "RUBY=#{RbConfig.ruby}", exception: true)
      $LOAD_PATH.unshift(File.join(ROOT, "lib"))
    end

    # Installs the gems if need be, apart from the user's own. Returns the last one's version, or nil.
    def gem_version(*names)
      directory = File.join(CACHE, "peers", RUBY_VERSION)
      Gem.use_paths(Gem.dir, Gem.path | [directory])
      names.each do |name|
        next if Gem::Specification.find_all_by_name(name).any?

        warn "Installing #{name}"
        system({"GEM_PATH" => Gem.path.join(":")}, RbConfig.ruby, "-S", "gem", "install", "--silent", "--no-document",
          "--install-dir", directory, name, out: :err)
        Gem::Specification.reset
      end
      Gem::Specification.find_all_by_name(names.last).map(&:version).max || missing(names.last)
    end

    # Says that a peer could not be had, in words that bench/all.rb looks for. Returns nil.
    def missing(peer) = puts("#{peer} #{MISSING}")

    def workload(name) = require(File.join(ROOT, "bench/workloads", name))

    def now = Process.clock_gettime(Process::CLOCK_MONOTONIC)

    # Of all threads and of the children waited for. This is getrusage: the process's CPU clock moves only once a
    # tick while a CPU timer is armed.
    def cpu_now = Process.times.to_a.sum

    def cpu_seconds
      before = cpu_now
      yield
      cpu_now - before
    end

    def peak_memory_bytes = File.read("/proc/self/status")[/^VmHWM:\s*(\d+)/, 1].to_i * 1024

    def report_json(recording) = JSON.parse(IO.popen([RBSIGHT, "report", recording, "-f", "json"], &:read))

    # Returns the block's value from a process of its own, in a scratch directory, so that profilers never meet.
    # Raises Failure if that process raises, crashes or hangs.
    def isolated(pinned: false, timeout: 300, &block)
      Dir.mktmpdir("rbsight-bench") do |directory|
        result = File.join(directory, "result")
        child = Process.detach(fork { answer(result, pinned, &block) })
        Process.kill("KILL", child.pid) unless child.join(timeout)
        raise Failure, "its process ended without a result (#{child.value})" unless child.value.success?

        Marshal.load(File.binread(result)).tap { raise _1 if _1.is_a?(Failure) }
      end
    end

    def describe_machine
      model = File.read("/proc/cpuinfo")[/^model name\s*: (.*)/, 1]
      "#{RUBY_DESCRIPTION}\n#{Etc.nprocessors} x #{model || Etc.uname[:machine]}, load #{File.read("/proc/loadavg").split.first}"
    end

    # Prints a Markdown table. The first row is its heading.
    def table(rows)
      widths = rows.first.each_index.map { |column| rows.map { _1[column].to_s.size }.max }
      lines = rows.map { |row| widths.zip(row).map { |width, cell| cell.to_s.ljust(width) } }
      lines.insert(1, widths.map { "-" * _1 }).each { puts "| #{_1.join(" | ")} |" }
    end

    # Prints whether `value` is within `limit`.
    def target(what, value, limit)
      puts format("%s: %.3f (target: at most %.3f) %s", what, value, limit, (value <= limit) ? "met" : "MISSED")
    end

    # To the last CPU that this process may use.
    def pin(pid = Process.pid)
      cpu = File.read("/proc/self/status")[/^Cpus_allowed_list:.*?(\d+)$/, 1]
      system("taskset", "--all-tasks", "--pid", "--cpu-list", cpu, pid.to_s, out: File::NULL, exception: true)
    end

    private

    def answer(result, pinned)
      Dir.chdir(File.dirname(result))
      pin if pinned
      value = begin
        yield
      rescue StandardError, ScriptError => error
        Failure.new("#{error.class}: #{error.message.lines.first&.chomp}")
      end
      File.binwrite(result, Marshal.dump(value))
      exit!(true)
    end
  end
end
