# frozen_string_literal: true

require_relative "both_engines"
require_relative "outside_helper"

# The numbers of a recording, against what the program measured itself.
class RecordTest < OutsideTest
  include BothEngines

  def record_between_lines(target, *options)
    recorder = start_recording(target.pid, "-q", *options)
    target.input.puts
    truth = JSON.parse(read_line(target))
    Process.kill("INT", recorder.pid)
    assert_predicate finish(recorder).status, :success?
    truth
  end

  def seconds_under(name, *options) = total_under(collapsed("out.rbsight", *options), name) / 1e6

  def test_cpu_and_wall_time_of_every_thread_on_old_and_new_rubies
    %w[2.5.7 4.0.6].each do |version|
      FileUtils.rm_f(path("out.rbsight"))
      target = start_ruby(<<~RUBY, ruby: other_ruby(version))
        def heavy; burn(0.45); end
        def light; burn(0.15); end
        def nap; sleep 0.4; end
        def timed; start = now; yield; now - start; end
        ready
        $stdin.gets
        napper = named("napper") { timed { nap } }
        worker = named("worker") { timed { light } }
        p [timed { heavy }, worker.value, napper.value]
        sleep
      RUBY
      heavy, light, nap = record_between_lines(target, "-r", "500")

      assert_in_delta 0.45, seconds_under("Object#heavy"), 0.06
      assert_in_delta 0.15, seconds_under("Object#light", "--thread", "worker"), 0.06
      assert_operator seconds_under("Object#nap"), :<, 0.02
      {"heavy" => heavy, "light" => light, "nap" => nap}.each do |name, truth|
        assert_in_delta truth, seconds_under("Object##{name}", "--metric", "wall"), 0.1 + truth * 0.1, name
      end
      report = report_json("out.rbsight")
      assert_in_delta report["processes"][0]["cpu_seconds"], report["threads"].sum { _1["cpu_seconds"] }, 0.03
    end
  end

  # The clock's frame leaves a null pc where the leaf's frame goes, and ZJIT does not write over it.
  def test_a_compiled_leaf_keeps_its_own_time
    {"3.4.8" => "RUBY_YJIT_ENABLE", "4.0.6" => "RUBY_ZJIT_ENABLE"}.each do |version, variable|
      FileUtils.rm_f(path("out.rbsight"))
      target = start_ruby(<<~RUBY, ruby: other_ruby(version), env: {variable => "1"})
        def inner(n); i = 0; i += 1 while i < n; i; end
        def outer = inner(500_000)
        40.times { outer }
        ready
        $stdin.gets
        stop = cpu + 0.4
        while (due = earliest(stop))
          outer while now < due
        end
        p []
        sleep
      RUBY
      record_between_lines(target, "-r", "500")

      assert_operator seconds_under("Object#inner"), :>, seconds_under("Object#outer") * 0.9, variable
      assert_operator seconds_under("Object#inner"), :>, 0.2, variable
    end
  end

  def test_states_add_up_and_the_gvl_is_charged_to_its_holder
    report = report_json(record_command(RUBY, "--disable-gems", example("gvl_hog.rb"), env: {"DURATION" => "1.5"}))

    assert_in_delta report["seconds"], thread_named(report, "main")["states"].values.sum, 0.1 + report["seconds"] * 0.05
    caused = collapsed("out.rbsight", "--metric", "gvl-caused")
    assert_operator total_under(caused, "ReportExporter#render_rows"), :>, caused.values.sum * 0.7
    web = report["threads"].select { _1["name"].start_with?("web-") }.map { _1["states"] }
    assert_operator web.sum { _1.fetch("gvl", 0) }, :>, web.sum { _1.values.sum } / 2
  end

  def test_cpu_without_the_gvl_is_native
    report = report_json(record_command(RUBY, "--disable-gems", example("native_nogvl.rb"), env: {"DURATION" => "0.8"}))

    assert_equal "native", thread_named(report, "archiver")["states"].except("starved").max_by(&:last).first
    assert_equal "idle", thread_named(report, "poller")["states"].max_by(&:last).first
    stacks = collapsed("out.rbsight", "--thread", "archiver")
    assert_operator total_under(stacks, "Zlib.deflate"), :>, stacks.values.sum * 0.9
  end

  def test_a_woken_thread_that_waits_for_a_cpu_burns_none_where_it_slept
    pinned = on_cpu(0)
    start_ruby(BUSY, prefix: pinned)
    # A batch thread does not preempt others when it wakes.
    target = start_ruby("def work; burn(0.001); end; ready; loop { work; sleep 0.002 }", prefix: [*pinned, installed!("chrt"), "--batch", "0"])
    stacks = collapsed(record(target.pid, "-d", "1", "-r", "500"))

    assert_operator total_under(stacks, "Kernel#sleep"), :<, stacks.values.sum * 0.35
  end

  def test_a_thread_that_was_preempted_before_it_slept_is_not_native_when_woken
    pinned = on_cpu(0)
    2.times { start_ruby(BUSY, prefix: pinned) }
    target = start_ruby("ready; loop { burn(0.03); sleep 0.001 }", prefix: [*pinned, installed!("chrt"), "--batch", "0"])
    recordings = 3.times.lazy.map { thread_named(report_json(record(target.pid, "-d", "1", "-r", "500")), "main")["states"] }

    assert(recordings.any? { !_1.key?("native") })
  end

  def test_gc_time
    target = start_ruby(<<~RUBY)
      $kept = Array.new(200_000) { Object.new }
      def collect; GC.start; end
      ready
      $stdin.gets
      start = now
      collect while now < start + 0.5
      p [now - start]
      sleep
    RUBY
    seconds, = record_between_lines(target, "-r", "500")
    states = thread_named(report_json("out.rbsight"), "main")["states"]

    assert_operator states["gc"], :>, (seconds - states.fetch("starved", 0)) * 0.7
    assert_operator seconds_under("Object#collect", "--metric", "gc"), :>, 0
  end

  def test_waits_too_short_to_be_sampled_are_counted
    target = start_ruby("def query; IO.select(nil, nil, nil, 0.001); end; ready; $stdin.gets; 400.times { query }; p []; sleep")
    record_between_lines(target)

    assert_in_delta 400, total_under(collapsed("out.rbsight", "--metric", "waits"), "Object#query"), 60
  end

  def test_a_long_wait_is_not_charged_with_the_short_ones_before_it
    recording, = record_program("def nap; sleep 0.7; end; sleep 0.5; 100.times { IO.select(nil, nil, nil, 0.00001) }; nap", "-r", "5")
    waits = collapsed(recording, "--metric", "waits")

    assert_equal 1, total_under(waits, "Object#nap")
    assert_operator waits.values.sum, :>, 50
  end

  def test_a_lock_wait_names_the_owner
    target = start_ruby(<<~RUBY)
      LOCK = Mutex.new
      def hoard; LOCK.synchronize { sleep }; end
      def serve; LOCK.synchronize {}; end
      named("hoarder") { hoard }
      settle
      3.times { |i| named("web-\#{i}") { serve } }
      settle
      ready
      $stdin.gets
    RUBY
    report = report_json(record(target.pid, "-d", "0.5"))

    assert_equal ["lock"], thread_named(report, "web-1")["states"].keys
    finding = report["findings"].find { _1["kind"] == "lock_contention" }
    assert_equal %w[hoarder Object#hoard], finding["culprit"].values_at("thread", "function")
  end

  def test_threads_too_short_for_a_tick_keep_their_cpu_time
    target = start_ruby("def job; burn(0.002); end; ready; $stdin.gets; 250.times { Thread.new { job }.join }; p []; sleep")
    record_between_lines(target)

    assert_in_delta 0.5, seconds_under("Object#job"), 0.25
  end

  # The recorder is stopped for each change of threads, so that it never sees the place empty.
  # It takes two turns for a place to be free again.
  def test_a_thread_in_the_place_of_an_ended_one_is_another
    target = start_ruby("#{RELAY}ready; RUNNERS.each { |name| $stdin.gets; 2.times { turn(name) }; ready }; sleep")
    recorder = start_recording(target.pid, "-q")
    6.times do |turn|
      Process.kill("STOP", recorder.pid)
      wait_until("the recorder to stop") { process_state(recorder.pid) == "T" }
      target.input.puts
      read_line(target)
      Process.kill("CONT", recorder.pid)
      wait_until("thread #{turn + 1}") { threads_so_far == turn + 2 }
    end

    assert_relay "out.rbsight", "wall"
  end

  def test_a_thread_stays_one_through_compaction
    target = start_ruby(<<~RUBY)
      named("mover") { ready; $stdin.gets; 20.times { GC.verify_compaction_references(double_heap: _1.zero?, toward: :empty) }; ready; sleep }
      sleep
    RUBY
    recorder = start_recording(target.pid, "-q", "-r", "999")
    wait_until("both threads") { threads_so_far == 2 }
    target.input.puts
    read_line(target)
    Process.kill("INT", recorder.pid)
    finish(recorder)

    assert_equal 2, threads_so_far
  end

  def test_ractors_with_and_without_shared_native_threads
    [%w[3.1.2 0], %w[4.0.6 0], %w[4.0.6 1]].each do |version, shared|
      env = {"DURATION" => "0.7", "RUBY_MN_THREADS" => shared}
      report = report_json(record_command(other_ruby(version), "--disable-gems", example("ractors.rb"), env:))
      heavy, light = %w[heavy light].map { |name| report["threads"].find { _1["ractor"] == name } }

      assert_operator heavy["cpu_seconds"], :>, report["processes"][0]["cpu_seconds"] * 0.7
      # On a crowded machine, its GCs wait long for the other Ractor to stop.
      assert_includes %w[ruby gc], heavy["states"].except("starved").max_by(&:last).first
      assert_operator light["states"].fetch("idle"), :>, light["states"].fetch("gc", 0)
      assert_operator seconds_under("Pricing.simulate"), :>, heavy["cpu_seconds"] * 0.8
      assert_operator seconds_under("Pricing.lookup", "--metric", "wall"), :>, light["states"].values.sum * 0.8
    end
  end

  def test_prefork_workers_get_a_row_each
    report = report_json(record_command(RUBY, "--disable-gems", example("prefork.rb"), options: ["-s"], env: {"DURATION" => "1.2"}))
    busiest = report["processes"].max_by { _1["cpu_seconds"] }

    assert_equal ["app: worker 0", "app: worker 1", "app: worker 2"], report["processes"].map { _1["title"] }.grep(/\Aapp/).sort
    assert_equal "app: worker 1", busiest["title"]
    assert_operator seconds_under("Router#match_slow", "--pid", busiest["pid"].to_s), :>, busiest["cpu_seconds"] * 0.7
  end

  def test_children_that_exist_already_are_followed_only_when_asked
    target = start_ruby("def child; sleep; end; fork { fork { ready; child }; child }; sleep")

    assert_equal 1, report_json(record(target.pid, "-d", "0.2"))["processes"].size
    assert_equal 3, report_json(record(target.pid, "-d", "0.6", "-s"))["processes"].size
  end

  def test_a_daemon_is_followed_though_its_parent_is_gone_at_once
    target = start_ruby(<<~RUBY)
      def serve; $stdin.gets; end
      ready
      $stdin.gets
      fork { fork { puts "daemon"; serve }; exit! }
      sleep
    RUBY
    recorder = start_recording(target.pid, "-s", "-q", "-r", "20")
    Process.kill("STOP", recorder.pid)
    target.input.puts
    assert_equal "daemon", read_line(target)
    sleep 0.1
    Process.kill("CONT", recorder.pid)

    assert wait_until("the daemon") { rbsight("report", "out.rbsight", "-f", "collapsed", "--metric", "wall").out.include?("Object#serve") }
  end

  def test_blocked_threads_are_not_read_again
    strace = installed!("strace")
    target = start_ruby("200.times { Thread.new { sleep } }; settle; #{BUSY}")
    calls = write_file("calls", "")
    recorder = start(strace, "-o", calls, RBSIGHT, "record", "-q", "-p", target.pid.to_s, "-o", path("out.rbsight"))
    # The first tick reads every thread, and the last is still being written.
    ticks = wait_until("50 ticks") do
      whole = File.read(path("calls")).split(/^clock_nanosleep/).drop(2)[...-1]
      whole.map { _1.lines.size } if whole.size >= 50
    end
    Process.kill("KILL", target.pid)

    assert_predicate finish(recorder).status, :success?
    assert_equal 201, report_json("out.rbsight")["threads"].size
    assert_operator ticks.min, :<, 20
  end

  def test_a_growing_catalog_starts_a_new_stream_and_loses_nothing
    target = start_ruby(<<~RUBY)
      def left(depth); depth.zero? ? burn(0.001) : send(rand(2).zero? ? :left : :right, depth - 1); end
      def right(depth); depth.zero? ? burn(0.001) : send(rand(2).zero? ? :left : :right, depth - 1); end
      named("clerk") { sleep }
      ready
      loop { left(4000) }
    RUBY
    recorder = start_recording(target.pid, "-q", "-r", "400")
    wait_until("a second stream") { streams(File.binread(path("out.rbsight"))) > 1 }
    Process.kill("INT", recorder.pid)
    finish(recorder)
    report = report_json("out.rbsight")

    assert_equal %w[clerk main], report["threads"].map { _1["name"] }.sort
    assert_in_delta(*report["threads"].map { _1["states"].values.sum }, 0.01)
  end

  def test_time_that_rbsight_slept_through_is_unknown
    report = record_with_a_gap(start_ruby(PARKED))

    assert_operator thread_named(report, "clerk")["states"]["unknown"], :>, 1.1
    assert_operator report["lost_samples"], :>, 100
    assert_equal 0, thread_named(report, "clerk")["waits"]
  end

  def test_on_cpu_keeps_the_cpu_time_of_a_gap_and_none_of_its_waiting
    target = start_ruby("#{PARKED}burn(0.3); ready; sleep")
    report = record_with_a_gap(target, "--on-cpu") do
      target.input.puts
      read_line(target)
    end

    assert_in_delta 0.3, report["threads"].sum { _1["cpu_seconds"] }, 0.05
    assert_operator report["threads"].sum { _1["states"].fetch("unknown", 0) }, :<, 0.4
  end

  def test_labels_are_read_from_outside
    target = start_ruby(<<~RUBY, env: {"RUBYLIB" => File.join(ROOT, "lib")})
      require "rbsight"
      named("clerk") { Rbsight.label(endpoint: "GET /posts") { sleep } }
      settle
      ready
      $stdin.gets
    RUBY

    assert_equal({"endpoint" => "GET /posts"}, thread_named(snapshot(target.pid), "clerk")["labels"])
    assert_equal [["block (2 levels) in <main>", "Kernel#sleep"]],
      collapsed(record(target.pid, "-d", "0.3"), "--metric", "wall", "--label", "endpoint=GET /posts").keys.map { _1.last(2) }
  end

  private

  def threads_so_far = rbsight("report", "out.rbsight", "-f", "json").then { _1.status.success? ? JSON.parse(_1.out)["threads"].size : 0 }

  # Keeps the recorder stopped for over a second, and through the block.
  def record_with_a_gap(target, *options)
    recorder = start_recording(target.pid, "-q", *options)
    wait_until("a flush") { File.size?(path("out.rbsight")) }
    Process.kill("STOP", recorder.pid)
    yield if block_given?
    sleep 1.2
    Process.kill("CONT", recorder.pid)
    wait_until("a flush after the gap") { report_json("out.rbsight")["lost_samples"] > 100 }
    Process.kill("INT", recorder.pid)
    finish(recorder)
    report_json("out.rbsight")
  end

  # A chunk begins with the marker, 8 bytes of version, encoding and sequence, and its stream.
  def streams(recording) = recording.scan(/\x89RBSIGHT.{8}(.{8})/mn).uniq.size
end
