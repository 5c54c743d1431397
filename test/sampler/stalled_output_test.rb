# frozen_string_literal: true

require "io/wait"
require_relative "sampler_helper"

# Each of these programs would hang for ever if it waited for the output.
class StalledOutputTest < SamplerTest
  def setup
    File.mkfifo(path("pipe"))
    @reader = File.open(path("pipe"), File::RDWR | File::NONBLOCK, binmode: true)
    @filling = 0
    while (count = @reader.write_nonblock("\0" * 4096, exception: false)) != :wait_writable
      @filling += count
    end
  end

  def teardown = @reader.close

  def test_fork_start_stop_and_allocation_go_on
    truth = run_with_api(<<~RUBY, timeout: 60)
      stalled = Rbsight.start(out: "pipe", alloc: 1)
      50_000.times { Object.new }
      Process.wait(fork { burn(0.01) })
      other = Rbsight.profile { burn(0.05) }
      tell(child: $?.success?, other: other.summary, error: stalled.stop.error)
    RUBY
    assert truth["child"]
    assert_match(/Object#(burn|spin)/, truth["other"])
    assert_match(/stalled/, truth["error"])
  end

  # Waiting out the stall takes each child two seconds, so one quicker child shows that they do not.
  def test_children_do_not_wait_for_a_stall_that_their_parent_has_met
    truth = run_with_api(<<~RUBY, timeout: 60)
      def now = Process.clock_gettime(Process::CLOCK_MONOTONIC)
      Rbsight.start(out: "pipe")
      sleep 2.1
      tell(quick: 10.times.any? { now.then { |before| Process.wait(fork { exit!(0) }) && now - before < 1.9 } })
    RUBY
    assert truth["quick"]
  end

  def test_the_process_ends
    {"Process.kill(:TERM, $$); sleep" => [nil, 15], "exit!(4)" => [4, nil], "exec('sh', '-c', 'exit 5')" => [5, nil]}.map do |ending, status|
      command = [RUBY, "-I#{ROOT}/lib", "-rrbsight", "-e", "Rbsight.start(out: 'pipe'); #{ending}"]
      [status, Thread.new { capture(*command, timeout: 60).status }]
    end.each { |status, ended| assert_equal status, [ended.value.exitstatus, ended.value.termsig] }
  end

  def test_what_does_not_fit_is_dropped_and_counted
    program = <<~RUBY
      require "rbsight"
      def afterwards = burn(0.1)
      session = Rbsight.start(out: "pipe")
      12.times do
        250.times { Rbsight.request(job: "Noise", text: Random.bytes(950).unpack1("H*")) {} }
        exec("/no/such/program") rescue burn(0.01) # saves the recording
        3.times { 250.times { Rbsight.request(job: "Noise", text: Random.bytes(950).unpack1("H*")) {} }; sleep 0.02 }
      end
      File.write("stalled", "")
      sleep 0.02 until File.exist?("moving")
      sleep 1.5
      afterwards
      tell(error: session.stop.error)
    RUBY
    running = Thread.new { capture(*ruby_command(program)) }
    wait_until("the program to outrun the pipe") { File.exist?(path("stalled")) || !running.alive? }
    @reader.read(@filling)
    bytes = "".b
    while (part = @reader.read_nonblock(1 << 16, exception: false)) != :wait_readable || running.alive?
      (part == :wait_readable) ? @reader.wait_readable(0.05) || write_file("moving", "") : bytes << part
    end
    write_file(RECORDING, bytes)

    assert_nil told(running.value)["error"]
    assert_match(/output stalled/, rbsight!("report", RECORDING).out)
    assert_close 0.1, seconds(stacks, "Object#afterwards")
    assert_equal 0, total_under(stacks, "(unknown)")
  end

  def test_continuous_mode_and_slow_requests_go_on_over_a_stalled_mount
    capture!("cc", "-shared", "-fPIC", File.join(FIXTURES, "stalled_mount.c"), "-o", "stalled.so")
    truth = run_with_api(<<~RUBY, env: {"LD_PRELOAD" => [ENV["LD_PRELOAD"], path("stalled.so")].compact.join(" ")}, timeout: 60)
      started = [Rbsight.continuous(dir: "periods", period: 1), Rbsight.keep_slow(over: 0, dir: "slow")]
      5.times { Rbsight.request(job: "Slow") { burn(0.01) } }
      Process.wait(fork { Rbsight.request(job: "Slow") { burn(0.01) } })
      tell(started: started.all?, child: $?.success?)
    RUBY
    assert_equal({"started" => true, "child" => true}, truth)
  end
end
