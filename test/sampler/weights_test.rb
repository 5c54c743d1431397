# frozen_string_literal: true

require_relative "sampler_helper"

# Where the time goes when threads are short, or are off their CPU without waiting for anything of Ruby's.
class WeightsTest < SamplerTest
  HALVES = <<~RUBY
    def half(seconds) = (due = cpu_now + seconds; spin(2_000) while cpu_now < due)
    def first_half(seconds) = half(seconds)
    def second_half(seconds) = half(seconds)
    def job(seconds) = (first_half(seconds); second_half(seconds))
  RUBY

  # The bound is four standard errors of so few jobs. bench/short_jobs.rb runs enough for three points.
  # Jobs must not begin in step with the kernel's tick, as they do if all are of one length, or wait for another test's CPU.
  def test_the_halves_of_a_short_thread_or_fork_weigh_the_same
    cpu = File.read("/proc/self/status")[/^Cpus_allowed_list:\s*(\d+)/, 1]
    ["Thread.new { job(seconds) }.join", "Process.wait(fork { job(seconds); exit!(0) })"].each do |job|
      next if portable? && job.include?("fork") # docs/internals/portable.md has the reason

      profile(<<~RUBY, "-r", "250", wrapper: ["taskset", "-c", cpu])
        #{HALVES}
        Process.setpriority(Process::PRIO_PROCESS, 0, -20) rescue nil
        lengths = Random.new(1)
        400.times { seconds = lengths.rand(0.002..0.004); #{job} }
      RUBY
      first, second = %w[first second].map { seconds(stacks, "Object##{_1}_half") }
      assert_in_delta 0.5, first / (first + second), 0.12, job
    end
  end

  def test_threads_too_short_for_a_sample_each_share_those_of_their_block
    # Ruby 4.0 by itself crashes at the end of one in some 30,000 M:N threads.
    [{}, *([{"RUBY_MN_THREADS" => "1"}] unless ruby_at_least?("4.0"))].each do |env|
      profile("#{HALVES}; 12.times { Array.new(40) { Thread.new { job(0.0004) } }.each(&:join) }", env: env)
      assert_operator seconds(stacks, "(unsampled)"), :<, 0.1 * stacks.values.sum / 1e6, env
    end
  end

  def test_calls_that_block_with_the_gvl_keep_their_own_time
    truth = profile(<<~RUBY)
      def short = timed(:short) { Naive.doze_with_gvl(0.06) }
      def long = timed(:long) { Naive.doze_with_gvl(0.2) }
      def brief = timed(:brief) { Naive.doze_with_gvl(0.01) }
      def work = timed(:work) { burn(0.01) }
      def nap = timed(:nap) { sleep 0.005 }
      work
      short
      long
      40.times { work; nap; brief }
      tell
    RUBY
    wall = stacks("wall")
    # On a crowded machine a poll waits for its CPU too, and so does the thread between any two calls.
    starved = stacks("wall", "--state", "starved").values.sum / 1e6
    # Polls see only some of the naps, and what they miss or add is taken from the call beside it.
    [%w[short], %w[long], gvl_hooks? ? %w[brief] : %w[brief nap]].each do |names|
      assert_close names.sum { truth["#{_1}.wall"] }, names.sum { seconds(wall, "Object##{_1}") }, slack: 0.004 + starved, what: names.join(" and ")
    end
    assert_operator seconds(wall, "Object#work"), :>, 0.9 * truth["work.cpu"]
    assert_lifetimes_add_up
  end

  def test_waiting_for_a_cpu_is_starved
    truth = profile(<<~RUBY, wrapper: %w[taskset -c 0])
      def delay = File.read("/proc/thread-self/schedstat").split[1].to_i / 1e9
      def counted(name) = (before = delay; timed(name) { yield }; TRUTH["\#{name}.starved"] = delay - before)
      def with_gvl = counted(:with_gvl) { burn(0.25) }
      def without_gvl = counted(:without_gvl) { 5.times { Naive.burn_without_gvl(0.05) } }
      hogs = Array.new(2) { spawn("sh", "-c", "while :; do :; done") }
      begin
        with_gvl
        without_gvl
      ensure
        hogs.each { Process.kill("KILL", _1) }
      end
      tell
    RUBY
    starved = stacks("wall", "--state", "starved")
    %w[with_gvl without_gvl].each do |name|
      assert_operator truth["#{name}.starved"], :>, 0.2
      assert_close truth["#{name}.starved"], seconds(starved, "Object##{name}"), 0.15, what: name
    end
    assert_lifetimes_add_up
  end

  def test_a_stopped_process_is_no_contention
    profile(<<~RUBY)
      waiters = Array.new(3) { Thread.new { sleep; } }
      sleep 0.05
      waker = spawn("sh", "-c", "until grep -q stopped /proc/\#{$$}/status; do sleep 0.02; done; sleep 1.2; kill -CONT \#{$$}")
      waiters.each(&:wakeup)
      burn(0.02)
      Naive.stop_with_gvl
      burn(0.02)
      waiters.each(&:join)
    RUBY
    assert_operator stacks("wall", "--state", "unknown").values.sum / 1e6, :>, 3
    assert_match(/was stopped/, report["notes"].join)
    assert_operator stacks("gvl-wait").values.sum / 1e6, :<, 1.5
    assert_lifetimes_add_up
  end

  # Two threads take turns while strace holds the collector for a second.
  def test_a_collector_that_alone_is_held_up_is_no_stopped_process
    skip "Ruby 3.1 has no GVL hooks" unless gvl_hooks?
    scope = "/proc/sys/kernel/yama/ptrace_scope"
    skip "only ancestors may read a process here" if File.exist?(scope) && File.read(scope).to_i > (Process.euid.zero? ? 2 : 0)
    profile(<<~RUBY)
      sleep 0.01 until (collector = Dir["/proc/self/task/*/comm"].find { File.read(_1) == "rbsight\\n" })
      workers = Array.new(2) { Thread.new { burn(0.01) until File.exist?("calls") && File.read("calls").match?(/DELAYED.*futex/m) } }
      tracer = spawn({"LD_PRELOAD" => nil}, *%w[strace -qq -o calls -e trace=futex -e inject=futex:delay_exit=1000000:when=1 -p], collector[/\\d+/])
      workers.each(&:join)
      Process.kill("TERM", tracer)
      Process.wait(tracer)
    RUBY
    assert_operator stacks("gvl-wait").values.sum / 1e6, :>, 0.5
    assert_operator stacks("wall", "--state", "unknown").values.sum / 1e6, :<, 0.3
  end

  # The first flush falls among their deaths.
  def test_threads_that_are_killed_at_exit_are_no_contention
    profile("Array.new(10) { Thread.new { begin; sleep; ensure; burn(0.04); end } }; sleep 0.3")
    assert_operator seconds(stacks("gvl-wait"), "Kernel#sleep"), :<, 0.1
    assert_lifetimes_add_up
  end

  def test_a_thread_that_runs_only_c_code
    profile("Naive.start_burning(0.4).join", "--native")
    assert_close 0.4, seconds(stacks, "(no Ruby code)") + seconds(stacks, /\Aburn\b/), 0.2
    assert_operator seconds(stacks, "(unsampled)"), :<, 0.04
  end
end
