# frozen_string_literal: true

require "fileutils"
require "open3"
require "shellwords"
require "tmpdir"
require_relative "footprint"
require_relative "mix"
require_relative "processes"
require_relative "recordings"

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
    # `kind` is :hang, :crash, :result, :recording or :memory.
    Failure = Struct.new(:kind, :what, :details)
    PROGRAM_FAILURES = %i[hang crash result].freeze

    attr_reader :mix, :failure, :excess

    def initialize(mix, replays: 10, timeout: 5)
      @mix = mix
      @replays = replays
      @timeout = timeout
    end

    # :passed; :ruby when it fails unprofiled; :ours when it fails again only profiled; else :unrepeated.
    def verdict
      @verdict ||= if (@failure = attempt(profiled: false)) then :ruby
      elsif (@failure = attempt(profiled: true)) then replay
      else
        :passed
      end
    end

    def to_s
      words = [*mix.env.compact.map { _1.join("=") }, profiled_command.shelljoin.gsub("\\=", "=")]
      unprofiled = ("Unprofiled, it #{@unprofiled.what}\n#{@unprofiled.details}" if @unprofiled)
      "Ruby #{mix.ruby.version}, seed #{mix.seed}: #{failure.what} (#{verdict})\n#{words.join(" ")}\n#{failure.details}\n#{unprofiled}"
    end

    private

    def replay
      return :ruby if PROGRAM_FAILURES.include?(failure.kind) && (@unprofiled = recurrence(profiled: false))

      recurrence(profiled: true) ? :ours : :unrepeated
    end

    def recurrence(profiled:) = @replays.times.lazy.filter_map { attempt(profiled:) }.find { _1.kind == failure.kind }

    def profiled_command = [RBSIGHT, "run", "-q", "-o", "mix.rbsight", *mix.options, "--", *mix.command]

    def attempt(profiled:)
      Dir.mktmpdir("rbsight-torture") do |dir|
        found = profiled ? check_profiled(dir) : check_unprofiled(dir)
        keep(dir) if found && !failure
        found
      end
    end

    def check_unprofiled(dir)
      check_program(mix.command, dir).tap { |found| @footprint = Footprint.read(dir) unless found }
    end

    def check_profiled(dir)
      @footprint.set_as_limit(dir)
      check_program(profiled_command, dir) || check_recordings(dir) || check_footprint(dir)
    end

    def check_footprint(dir)
      @excess = Footprint.read(dir) - @footprint
      Failure.new(:memory, "held more than unprofiled", excess.to_s) unless excess.allowed?(native: mix.native?)
    end

    def keep(dir)
      kept = File.join(ROOT, "build/torture/#{mix.ruby.version}-#{mix.seed}")
      FileUtils.rm_rf(kept)
      FileUtils.mkdir_p(kept)
      FileUtils.cp_r("#{dir}/.", kept)
    end

    # Its pipes stay open until its daemons have ended too.
    def check_program(command, dir)
      processes = Processes.new(dir)
      Open3.popen3(CLEAN_ENV.merge(mix.env), *command, chdir: dir, pgroup: true, rlimit_core: 0) do |_, *pipes, waiter|
        readers = pipes.map { |pipe| Thread.new { pipe.read.scrub }.tap { _1.report_on_exception = false } }
        ended = -> { [waiter, *readers].all? { _1.join(1) } }
        backtraces = processes.backtraces if processes.hang?(@timeout, &ended)
        next Failure.new(:hang, "hung", backtraces) if backtraces && !ended.call

        out, err = readers.map(&:value)
        if waiter.value.exitstatus != Mix::EXIT_STATUS then Failure.new(:crash, "ended with #{waiter.value}", err)
        elsif out != mix.output then Failure.new(:result, "changed its result", "expected #{mix.output}got #{out}#{err}")
        elsif !err.empty? then Failure.new(:result, "wrote to stderr", err)
        end
      ensure
        processes.kill
      end
    end

    def check_recordings(dir)
      what, details = Recordings.new(dir).fault
      Failure.new(:recording, what, details) if what
    end
  end
end
