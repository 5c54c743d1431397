# frozen_string_literal: true

require "fileutils"
require "tmpdir"
require_relative "../torture/trial"

module CRuby
  # The tests in CRuby's source that bear on a profiler, run on one Ruby.
  class Suite
    FILES = "test/{ruby/test_{thread*,process,signal,io,gc*,fiber,settracefunc,objectspace,require,autoload,backtrace},{fiber,monitor,objspace}/test_*}.rb"
    # It looks up names on the internet.
    FILES_LEFT_OUT = %w[test/fiber/test_address_resolve.rb].freeze
    TESTS_LEFT_OUT = [
      # They signal a process that they have reaped, or a parent that may have gone.
      "test_execopts_redirect_open_fifo_interrupt_", "test_system_sigpipe", "test_popen_exit", "test_self_stop", "test_copy_stream_socket7",
      # They use the machine's devices.
      "test_ioctl_linux",
      # It starts thousands of processes, held back by a limit that root does not have.
      "test_aspawn_too_long_path"
    ].freeze
    # docs/internals/torture.md says why these fail when profiled.
    EXPLAINED = %w[TestProcess#test_daemon_no_threads TestIO#test_copy_stream_no_busy_wait].freeze
    # The options of `rbsight run`. --native would hold the rate down to the kernel's tick, so it has a way of its own.
    WAYS = {
      "unprofiled" => nil,
      "defaults" => [],
      "fastest" => %w[--rate=10000 --timeline --alloc --heap --fibers],
      "everything" => %w[--rate=10000 --timeline --alloc=16 --heap --fibers --native --crash-report=crashes]
    }.freeze
    # No signal of a test can reach another process, and none of its daemons outlives it. The shell reaps orphans.
    SANDBOX = ["unshare", *("--map-root-user" unless Process.euid.zero?), "--pid", "--kill-child", "--mount-proc",
      "sh", "-c", '"$@"; exit $?', "sh"].freeze
    PATIENCE = 300

    Result = Struct.new(:outcome, :message)

    def initialize(ruby, source)
      @ruby = ruby
      @source = source
    end

    def files = Dir.glob(FILES, base: @source).sort - FILES_LEFT_OUT

    # A Result for the name of each test of the file, or of the one that is named.
    def run(file, way, only: nil)
      Dir.mktmpdir("rbsight-cruby") do |dir|
        File.chmod(0o755, dir)
        journal = File.join(dir, "journal").tap { FileUtils.touch(_1) }
        filter = only ? "/\\A#{Regexp.escape(only)}\\z/" : "!/#{TESTS_LEFT_OUT.join("|")}/"
        loop do
          written = File.size(journal)
          run_until_end(command(file, way, journal, filter), dir, journal)
          break if File.size(journal) == written || !File.readlines(journal).last.end_with?("crashed or hung\n")
        end
        read(journal).tap { raise "no test of #{file} ran:\n#{File.read("#{dir}/log")}" if _1.empty? }
      end
    end

    private

    def command(file, way, journal, filter)
      profiler = WAYS.fetch(way)&.then { [Torture::RBSIGHT, "run", "-q", "-o", "tests.rbsight", *_1, "--"] }
      [*SANDBOX, *profiler, @ruby, File.join(__dir__, "runner.rb"), @source, journal,
        "--verbose", "--seed=1", "--timeout-scale=3", "--name=#{filter}", File.join(@source, file)]
    end

    def run_until_end(command, dir, journal)
      pid = spawn(Torture::CLEAN_ENV.merge("RUBY" => @ruby, "TMPDIR" => dir, "LANG" => "C.UTF-8"), *command,
        :chdir => dir, :pgroup => true, :rlimit_core => 0, :in => File::NULL, [:out, :err] => ["#{dir}/log", "a"])
      waiter = Process.detach(pid)
      FileUtils.touch(journal)
      nil until waiter.join(1) || Time.now - File.mtime(journal) > PATIENCE
    ensure
      Process.kill("KILL", pid) && waiter.join if waiter&.alive?
    end

    def read(journal)
      File.readlines(journal, chomp: true).to_h do |line|
        name, outcome, message = line.split("\t")
        [name, Result.new(outcome, message ? message.undump.force_encoding("UTF-8").scrub : "")]
      end
    end
  end
end
