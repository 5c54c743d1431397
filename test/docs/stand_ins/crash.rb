# frozen_string_literal: true

# Has the names of docs/internals/crash-reports.md.
module Crash
  def self.null = Process.kill("SEGV", Process.pid) && sleep
end

class Job
  def explode = Crash.null

  def wait = Queue.new.pop
end

waiter = Thread.new { Job.new.wait }
Thread.pass until waiter.stop?
Job.new.explode
