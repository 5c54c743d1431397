# frozen_string_literal: true

# Tests that polling and the kernel's sampler must both pass. The truth is the kernel's, as the program reads it.
module BothEngines
  STARVED = "def starved; File.read('/proc/thread-self/schedstat').split[1].to_i / 1e9; end"

  def test_a_preempted_thread_is_starved_with_or_without_the_gvl
    {"ruby" => "burn(0.01)", "native" => "Zlib.deflate(NOISE)"}.each do |state, work|
      states, starved, cpu = record_beside_hogs("stop = cpu + 0.3; #{work} while cpu < stop")

      assert_operator starved, :>, cpu
      assert_in_delta starved, states["starved"], starved * 0.1 + 0.05
      assert_in_delta cpu, states[state], 0.06 + starved * 0.05
    end
  end

  # A batch thread does not preempt others when it wakes.
  def test_a_woken_thread_is_starved_until_it_runs
    states, starved = record_beside_hogs("stop = now + 0.8; sleep 0.0005 while now < stop", prefix: [installed!("chrt"), "--batch", "0"])

    assert_operator starved, :>, 0.05
    assert_in_delta starved, states["starved"], starved * 0.2 + 0.04
  end

  # The kernel notices there that the thread's turn is over, so that is where it stands while it waits.
  def test_a_thread_is_not_charged_cpu_time_where_it_was_switched_out
    record_beside_hogs("def work; i = 0; i += 1 while i < 5000; end; stop = cpu + 0.4; work while cpu < stop", "-r", "500")
    stacks = collapsed("out.rbsight")

    assert_operator total_under(stacks, "Object#work"), :>, stacks.values.sum * 0.7
  end

  def test_a_stopped_process_has_no_gvl_contention
    assert_time_is_unknown do |target|
      Process.kill("STOP", target.pid)
      sleep 1
      Process.kill("CONT", target.pid)
    end
  end

  def test_no_thread_has_more_wall_time_than_the_recording
    target = start_ruby("8.times { Thread.new { loop { sleep 0.002 } } }; ready; sleep")
    report = report_json(record(target.pid, "--engine", engine, "-d", "0.4", "-r", "2"))

    report["threads"].each { assert_operator _1["states"].values.sum, :<=, report["seconds"] + 1e-6 }
  end

  # No package has such a Ruby, so these two are run by one.
  if RUBY_VERSION >= "4.1"
    def test_only_the_ractor_that_collects_is_in_gc
      recording, printed = record_program(<<~RUBY, "-r", "300")
        def litter; kept = Array.new(100_000) { [] }; GC.start(full_mark: false) while (kept.map! { [] }; GC.total_time < 3e8); GC.total_time; end
        puts [Ractor.new(name: "calm") { burn(0.6) }, Ractor.new(name: "littering") { litter }].map(&:value).last / 1e9
      RUBY
      states = report_json(recording)["threads"].to_h { [_1["ractor"], _1["states"]] }

      # Ruby counts on the process's CPU clock, which also runs for the other Ractor.
      assert_includes 0.35..1.3, states["littering"].fetch("gc", 0) / Float(printed)
      assert_operator states["calm"].fetch("gc", 0), :<, states["littering"]["gc"] / 5
    end

    def test_zjits_light_frames_are_named
      recording, = record_program("(first; second) while cpu < 1", env: {"RUBY_ZJIT_ENABLE" => "1"}, setup: <<~RUBY)
        def one(n); i = 0; i += 1 while i < n; [i].each { |x| x }; end
        def two(n); i = 0; i += 1 while i < n; [i].each { |x| x }; end
        def first(n = 200_000) = one(n)
        def second(n = 200_000) = two(n)
        100.times { first(1); second(1) }
        abort "no ZJIT" unless RubyVM::ZJIT.enabled?
      RUBY
      pairs = collapsed(recording).keys.map { |frames| frames.grep(/\AObject#(first|second|one|two)\z/) }.select { _1.size > 1 }

      assert_equal [%w[Object#first Object#one], %w[Object#second Object#two]], pairs.uniq.sort
    end
  end

  def test_the_peak_rss_is_the_kernels
    program = "sleep 0.3; text = 'x' * (80 << 20); text.clear; burn(0.15); print File.read('/proc/self/status')[/VmHWM:\\s*(\\d+)/, 1]"
    peak = Integer(rbsight!("record", "-q", "--engine", engine, "-o", "out.rbsight", "--", RbsightTest::RUBY, "--disable-gems", script(program)).out) * 1024

    assert_in_epsilon peak, report_json("out.rbsight")["processes"][0]["peak_rss_bytes"], 0.03
  end

  def test_a_command_that_becomes_a_daemon_is_recorded_to_its_end
    program = script("def after_daemon; burn(0.6); end; sleep 0.3; Process.daemon(true, true); after_daemon")
    recording = record_command(RbsightTest::RUBY, "--disable-gems", program, options: ["-s", "--engine", engine])

    assert_in_delta 0.6, total_under(collapsed(recording), "Object#after_daemon") / 1e6, 0.15
  end

  private

  # Returns the main thread's states, and the seconds that it waited for a CPU and ran on one.
  def record_beside_hogs(code, *options, prefix: [])
    hogs = Array.new(2) { start(*on_cpu(0), "sh", "-c", "while :; do :; done") }
    recording, printed = record_program("before = [starved, cpu]; #{code}; puts starved - before[0], cpu - before[1]", *options,
      setup: "require 'zlib'; NOISE = Random.bytes(1 << 19); #{STARVED}", prefix: [*on_cpu(0), *prefix])
    hogs.each { Process.kill("KILL", _1.pid) }
    [thread_named(report_json(recording), "main")["states"], *printed.split.map { Float(_1) }]
  end

  # The block holds the process for a second, while one of its threads has the GVL and the other waits for it.
  def assert_time_is_unknown(**options)
    recording, printed = record_program(<<~RUBY, **options) do |target|
      began = now
      busy = Array.new(2) { |i| named("busy-\#{i}") { loop { i += 1 } } }
      sleep 0.05
      puts "busy"
      $stdin.gets
      busy.each { |thread| thread.kill.join }
      puts now - began
    RUBY
      read_line(target)
      sleep 0.05
      yield target
      target.input.puts
    end
    report = report_json(recording)

    %w[busy-0 busy-1].each do |name|
      states = thread_named(report, name)["states"]
      assert_operator states.fetch("unknown", 0), :>, 0.8
      assert_operator states.except("unknown").values.sum, :<, Float(printed) - 0.7
    end
  end
end
