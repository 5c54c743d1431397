# frozen_string_literal: true

require_relative "sampler_helper"

# Sandboxes, limits and programs that take signals away must neither end the program nor blind the profiler.
class HostileSurroundingsTest < SamplerTest
  WORK = "def after = burn(0.5); after; Process.wait(fork { burn(0.01) }); tell(child: $?.success?)"

  MUSL = RUBY_PLATFORM.include?("musl")
  # musl keeps one more for itself than glibc.
  LOWEST_FREE_SIGNAL = MUSL ? 35 : 34

  def assert_sampled(note = nil)
    assert_close 0.5, seconds(stacks, "Object#after")
    assert_operator report["samples"], :>, 20
    notes = report["notes"].grep(/Sampled at safepoints/)
    note ? assert_match(note, notes.join) : assert_empty(notes)
  end

  def test_a_filter_that_forbids_our_calls
    {%w[kill process_vm_readv] => /forbids process_vm_readv/, %w[trap process_vm_readv] => /forbids process_vm_readv/,
     %w[kill timer_create] => /forbids timers/, %w[errno timer_settime] => /forbids timers/}.each do |filter, note|
      # Ruby 3.1 and 3.2 make a timer of their own.
      next unless capture(FORBID, *filter, *ruby_command(WORK.sub("0.5", "0.01"))).status.success?

      assert profile(WORK, wrapper: [FORBID, *filter])["child"], filter.inspect
      assert_sampled note
    end
    assert profile(WORK, "--no-signals", "--heap", wrapper: [FORBID, "kill", "process_vm_readv"])["child"]
  end

  def test_a_filter_that_forbids_other_calls_costs_nothing
    assert profile(WORK, "--alloc", wrapper: [FORBID, "kill", "sched_setattr,memfd_create,mount"])["child"]
    assert_sampled
  end

  def test_no_timer_may_be_made
    result = run_profiled(WORK, rlimit_sigpending: 0)
    assert result.status.success?, result.err
    assert_sampled(/ulimit -i/)
    doctor = rbsight("doctor", rlimit_sigpending: 0, env: {"PATH" => "#{File.dirname(RUBY)}:#{ENV["PATH"]}"})
    assert_match(/ulimit -i/, doctor.out)
  end

  def test_a_program_that_sweeps_over_all_signals
    ["Naive.set_signals(0)", "Naive.set_signals(1)", "Naive.block_signals", "(#{LOWEST_FREE_SIGNAL}..64).each { trap(_1, 'SYSTEM_DEFAULT') }",
      "(#{LOWEST_FREE_SIGNAL}..64).each { trap(_1) { abort 'a signal of the profiler' } }"].each do |sweep|
      profile("def after = burn(0.5); burn(0.02); #{sweep}; after")
      # musl lets a mask that was not made by sigfillset block its own signals.
      assert_sampled((/has blocked/ if MUSL && sweep == "Naive.block_signals"))
    end
  end

  def test_a_program_that_goes_round_the_c_library
    {"Naive.block_signals_in_kernel" => /has blocked/, "Naive.ignore_signal_in_kernel(33)" => /has replaced/}.each do |change, note|
      profile("def before = burn(0.5); def after = burn(0.5); #{change}; before; after")
      assert_sampled note
    end
  end

  # glibc tells each thread of a new user with the signal that the timers send.
  def test_the_user_can_still_be_changed
    truth = profile(<<~RUBY, "-r", "1000")
      Array.new(2) { Thread.new { loop { Naive.burn_without_gvl(0.001) } } }
      200.times { Process::Sys.setegid(Process.gid); spin(20_000) }
      tell(done: true)
    RUBY
    assert truth["done"]
  end

  def test_what_the_program_defines_later_is_safe_in_ractors
    truth = profile(<<~RUBY, "--alloc")
      Point = Struct.new(:x)
      tell(x: value_of_only(Ractor.new { [Point.new(1).x, Struct.new(:y).new(2).y] }))
    RUBY
    assert_equal [1, 2], truth["x"]
  end
end
