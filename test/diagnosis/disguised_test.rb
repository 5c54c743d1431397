# frozen_string_literal: true

require_relative "../test_helper"
require_relative "case"

# The programs give their answers under other names and without their source. These mostly wait, or need what only a
# real sampler records; `bin/diagnose --disguise` runs them all.
class DisguisedTest < RbsightTest
  parallelize_me!

  %w[deadlock exceptions healthy_batch_export healthy_idle_server healthy_keepalive healthy_poller healthy_queue
    lock_contention pool_exhaustion repeated_waits retry_sleep slow_call slow_regexp].each do |name|
    define_method(:"test_#{name}") do
      ruby = other_ruby("3.3.6")
      self.class.once { capture!("make", "-s", "-C", ROOT, "extension", "RUBY=#{ruby}", timeout: 600) }
      program = Diagnosis::Case.read(File.join(__dir__, "programs/#{name}.rb"))
      program.record(path("a.rbsight"), ruby:, disguised: true)
      assert_empty Dir[path("*.rb")]
      findings = program.findings(path("a.rbsight"))
      assert program.right?(findings, disguised: true), findings.inspect
      refute program.right?(findings), "the culprit has kept its name" unless program.healthy?
    end
  end

  BUILDING = Mutex.new

  def self.once = BUILDING.synchronize { @built ||= yield }
end
