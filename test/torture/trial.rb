# frozen_string_literal: true

require "json"
require "open3"
require "shellwords"
require "tmpdir"
require_relative "mix"

module Torture
  ROOT = File.expand_path("../..", __dir__)
  RBSIGHT = File.join(ROOT, "build/rbsight")
  CLEAN_ENV = ENV.keys.grep(/\A(RUBYOPT|RUBYLIB|BUNDLE|RBSIGHT_)/).to_h { [_1, nil] }.freeze

  Ruby = Struct.new(:path, :version, :jits) do
    def self.at(path)
      jits = %w[yjit zjit].select do |jit|
        Open3.capture2e(CLEAN_ENV, path, "--#{jit}", "-e", "exit RubyVM::#{jit.upcase}.enabled?").last.success?
      end
      new(path, Open3.capture2(CLEAN_ENV, path, "-e", "print RUBY_VERSION").first, jits)
    end
  end

  # Runs one mix under the profiler, and if it fails, finds out whose fault that is.
  class Trial
    Failure = Struct.new(:what, :details)

    attr_reader :mix, :failure

    def initialize(mix, replays: 10, timeout: 30)
      @mix = mix
      @replays = replays
      @timeout = timeout
    end

    # :passed; :ruby when it also fails unprofiled; :ours when it fails again only profiled; else :unrepeated.
    def verdict
      @verdict ||= (@failure = attempt(profiled: true)) ? replay : :passed
    end

    def to_s
      words = [*mix.env.compact.map { _1.join("=") }, profiled_command.shelljoin.gsub("\\=", "=")]
      "Ruby #{mix.ruby.version}, seed #{mix.seed}: #{failure.what} (#{verdict})\n#{words.join(" ")}\n#{failure.details}"
    end

    private

    def replay
      return :ruby if @replays.times.any? { attempt(profiled: false) }

      (@replays.times.any? { attempt(profiled: true) }) ? :ours : :unrepeated
    end

    def profiled_command = [RBSIGHT, "run", "-q", "-o", "mix.rbsight", *mix.options, "--", *mix.command]

    def attempt(profiled:)
      Dir.mktmpdir("rbsight-torture") do |dir|
        check_program(profiled ? profiled_command : mix.command, dir) || (check_recording(dir) if profiled)
      end
    end

    # Its pipes stay open until its daemons have ended too.
    def check_program(command, dir)
      Open3.popen3(CLEAN_ENV.merge(mix.env), *command, chdir: dir, pgroup: true, rlimit_core: 0) do |_, *pipes, waiter|
        readers = pipes.map { |pipe| Thread.new { pipe.read.scrub }.tap { _1.report_on_exception = false } }
        next Failure.new("hung", processes_in(dir).map { backtraces(_1) }.join) unless [waiter, *readers].all? { _1.join(@timeout) }

        out, err = readers.map(&:value)
        if waiter.value.exitstatus != Mix::EXIT_STATUS then Failure.new("ended with #{waiter.value}", err)
        elsif out != mix.output then Failure.new("changed its result", "expected #{mix.output}got #{out}#{err}")
        elsif !err.empty? then Failure.new("wrote to stderr", err)
        end
      ensure
        processes_in(dir).each { kill(_1) }
      end
    end

    # A daemon leaves the process group, but not the directory, which only this attempt uses.
    def processes_in(dir) = Dir["/proc/[0-9]*/cwd"].select { File.identical?(_1, dir) }.map { Integer(_1[/\d+/]) }

    def kill(pid)
      Process.kill("KILL", pid)
    rescue Errno::ESRCH
      nil
    end

    def backtraces(pid)
      text, = Open3.capture2e("gdb", "-q", "-batch", "-p", pid.to_s, "-ex", "thread apply all bt 16")
      "Process #{pid}\n#{text.scrub.lines.grep(/\A(#|Thread)/).join}"
    rescue Errno::ENOENT
      "Process #{pid}: install gdb to see its backtraces\n"
    end

    def check_recording(dir)
      out, err, status = Open3.capture3(RBSIGHT, "report", "mix.rbsight", "-f", "json", chdir: dir)
      return Failure.new("left a bad recording", "#{status}\n#{err}") unless status.success? && err.empty?

      wrong = JSON.parse(out)["threads"].reject { (_1["states"].values.sum - _1["seconds"]).abs <= _1["seconds"] * 0.05 + 0.05 }
      Failure.new("has states that do not add up to a thread's life", wrong.first(5).join("\n")) if wrong.any?
    end
  end
end
