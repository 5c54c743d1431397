# frozen_string_literal: true

require "etc"
require "open3"

module Torture
  # The processes that work in a directory of their own. A daemon leaves its process group, but not the directory.
  class Processes
    def initialize(dir)
      @dir = dir
    end

    # The block waits a moment and says whether they have ended. They hang once they have been blocked for `seconds`,
    # or one has used that much CPU time. Waiting for a CPU is neither, so a loaded machine makes no hang.
    def hang?(seconds)
      blocked = 0
      loop do
        before = now
        return false if yield

        blocked += [now - before, 2].min * idleness
        return true if blocked > seconds || pids.any? { cpu_seconds(_1) > seconds }
      end
    end

    def backtraces = pids.reject { read("/proc/#{_1}/comm") == "rbsight\n" }.map { backtraces_of(_1) }.join

    def kill
      pids.each do |pid|
        Process.kill("KILL", pid)
      rescue Errno::ESRCH
        next
      end
    end

    private

    def now = Process.clock_gettime(Process::CLOCK_MONOTONIC)

    def pids = Dir["/proc/[0-9]*/cwd"].select { File.identical?(_1, @dir) }.map { Integer(_1[/\d+/]) }

    # The profiler's own thread goes on in a hung process, but the others may also be waiting for it.
    def idleness
      runnable = pids.flat_map { Dir["/proc/#{_1}/task/*/stat"] }.filter_map { read(_1)[/\((.*)\) [RD] /, 1] }
      return 1 if runnable.empty?

      runnable.all?("rbsight") ? 0.2 : 0
    end

    def cpu_seconds(pid) = read("/proc/#{pid}/stat").rpartition(") ").last.split.drop(11).first(2).sum(&:to_f) / Etc.sysconf(Etc::SC_CLK_TCK)

    def read(path)
      File.binread(path)
    rescue Errno::ENOENT, Errno::ESRCH
      ""
    end

    def backtraces_of(pid)
      text, = Open3.capture2e("gdb", "-q", "-batch", "-p", pid.to_s, "-ex", "thread apply all bt 16")
      "Process #{pid}\n#{text.scrub.lines.grep(/\A(#|Thread)/).join}"
    rescue Errno::ENOENT
      "Process #{pid}: install gdb to see its backtraces\n"
    end
  end
end
