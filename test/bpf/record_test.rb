# frozen_string_literal: true

require_relative "../outside/both_engines"
require_relative "bpf_helper"

class BpfRecordTest < BpfTest
  include BothEngines

  def setup = bpf!

  def test_cpu_shares_match_the_threads_own_clocks
    recording, printed = record_program("Split.run(10).each { |name, row| puts [name, row[:cpu]].join(' ') }", "-r", "499",
      setup: "load #{workload("split.rb").dump}")
    truth = printed.lines.to_h { _1.split.then { |name, seconds| ["Split.#{name}", Float(seconds)] } }
    stacks = collapsed(recording)
    seen = truth.to_h { |name, _| [name, total_under(stacks, name) / 1e6] }

    truth.each { |name, seconds| assert_in_delta seconds / truth.values.sum, seen[name] / seen.values.sum, 0.015, name }
    assert_in_epsilon truth.values.sum, seen.values.sum, 0.05
    assert_operator total_under(collapsed(recording, "--state", "native"), "Zlib.deflate"), :>, seen["Split.t_zlib"] * 0.8e6
  end

  def test_no_stack_is_impossible
    [[RUBY, {}], [other_ruby("2.7.2"), {}], [other_ruby("3.4.8"), {"RUBY_YJIT_ENABLE" => "1"}]].each do |ruby, env|
      recording, = record_program("stop = cpu + 0.5; Torn.run(0.002, dwell: 3) while cpu < stop", "-r", "5000", ruby:, env:,
        setup: "load #{workload("torn.rb").dump}")
      chains = collapsed(recording).keys.map { |frames| frames.drop_while { !_1.match?(/\ATorn\.[ab]\d/) } }.reject(&:empty?)

      assert_operator chains.size, :>, 20
      assert_empty chains.reject { |chain| chain == Array.new(chain.size) { "Torn.#{chain.first[5]}#{_1}" } }
    end
  end

  def test_jit_code_keeps_its_own_time
    {"3.4.8" => "RUBY_YJIT_ENABLE", "4.0.6" => "RUBY_ZJIT_ENABLE"}.each do |version, variable|
      recording, = record_program("stop = cpu + 0.3; outer while cpu < stop", "-r", "999", ruby: other_ruby(version), env: {variable => "1"},
        setup: "def inner(n); i = 0; i += 1 while i < n; i; end; def outer = inner(50_000); 100.times { outer }")
      stacks = collapsed(recording)

      assert_operator total_under(stacks, "Object#inner"), :>, total_under(stacks, "Object#outer") * 0.9
      assert_operator total_under(stacks, "Object#inner"), :>, 200_000
    end
  end

  def test_waits_have_their_time_count_and_stack
    [RUBY, other_ruby("2.7.2"), other_ruby("4.0.6")].each do |ruby|
      recording, printed = record_program(<<~RUBY, ruby:, setup: "def parked; sleep; end; named('old') { parked }; settle")
        def timed; began = now; yield; puts now - began; end
        def long_nap; sleep 0.5; end
        def short_naps; 300.times { sleep 0.001 }; end
        timed { long_nap }
        timed { short_naps }
      RUBY
      long, short = printed.split.map { Float(_1) }
      wall = collapsed(recording, "--metric", "wall")

      assert_in_epsilon long, total_under(wall, "Object#long_nap") / 1e6, 0.15
      assert_in_epsilon short, total_under(wall, "Object#short_naps") / 1e6, 0.2
      assert_operator total_under(wall, "Object#parked") / 1e6, :>=, long + short
      assert_equal 1, total_under(collapsed(recording, "--metric", "waits"), "Object#long_nap")
      assert_includes 150..600, total_under(collapsed(recording, "--metric", "waits"), "Object#short_naps")
    end
  end

  def test_waits_for_the_gvl_are_charged_to_its_holder
    [RUBY, other_ruby("3.4.8")].each do |ruby|
      recording, = record_program(<<~RUBY, ruby:)
        def hog(queue); 8.times { queue << 1; burn(0.08) }; end
        def victim(queue); loop { queue.pop }; end
        queue = Queue.new
        thread = named("victim") { victim(queue) }
        settle
        hog(queue)
        thread.kill.join
      RUBY
      waited = total_under(collapsed(recording, "--metric", "gvl-wait"), "Object#victim")

      assert_operator waited, :>, 300_000
      assert_operator total_under(collapsed(recording, "--metric", "gvl-caused"), "Object#hog"), :>, waited * 0.7
    end
  end

  def test_a_frozen_cgroup_has_no_gvl_contention_for_either_engine
    %w[bpf poll].each do |name|
      define_singleton_method(:engine) { name }
      assert_time_is_unknown(prefix: in_cgroup) do
        File.write(File.join(cgroup, "cgroup.freeze"), "1")
        sleep 1
        File.write(File.join(cgroup, "cgroup.freeze"), "0")
      end
    end
  end

  def test_a_thread_parked_under_m_n_is_not_charged_where_it_merely_ends_up
    recording, = record_program(<<~RUBY, ruby: other_ruby("3.4.8"), env: {"RUBY_MN_THREADS" => "1"}, setup: <<~SETUP)
      FIRST_GATE << 1
      sleep 0.5
      SECOND_GATE << 1
      sleep 2.7
    RUBY
      FIRST_GATE, SECOND_GATE = Queue.new, Queue.new
      def first; FIRST_GATE.pop; end
      def second; SECOND_GATE.pop; end
      def last; sleep; end
      named("parked") { first; second; last }
      settle
    SETUP
    wall = collapsed(recording, "--metric", "wall", "--thread", "parked")

    assert_includes 1.0..(wall.values.sum / 1e6 - 0.45), total_under(wall, "Object#last") / 1e6
  end

  def test_gc_is_a_state_of_its_own
    [RUBY, other_ruby("4.0.6")].each do |ruby|
      recording, = record_program("def collect; stop = cpu + 0.3; GC.start while cpu < stop; end; collect; burn(0.2)", "-r", "499",
        ruby:, setup: "KEPT = Array.new(100_000) { [] }")
      gc = collapsed(recording, "--metric", "gc")

      assert_operator total_under(gc, "Object#collect"), :>, 240_000
      assert_operator total_under(gc, "Object#burn"), :<, 20_000
    end
  end

  def test_a_deep_stack_keeps_its_root_and_its_leaf
    recording, = record_program("def root; dive(3000); end; def dive(n); n.zero? ? burn(0.2) : dive(n - 1); end; root")
    deep = collapsed(recording).keys.select { _1.include?("Object#burn") }

    refute_empty deep
    deep.each { assert_equal ["<main>", "Object#root", "Object#dive", "(frames omitted)", "Object#dive", "Object#burn"], _1.chunk(&:itself).map(&:first).first(6) }
  end

  def test_native_and_kernel_frames
    recording, = record_program(<<~RUBY, "--native", "-r", "499", setup: "require 'zlib'")
      def squeeze(text); stop = cpu + 0.2; Zlib.deflate(text) while cpu < stop; end
      def draw(file); stop = cpu + 0.2; file.sysread(1 << 20) while cpu < stop; end
      def nap; sleep 0.2; end
      squeeze(Random.bytes(100_000)); draw(File.open("/dev/urandom")); nap
    RUBY
    stacks = collapsed(recording, "--metric", "wall").keys.map { _1.join(";") }

    assert_match(/^<main>|;<main>/, stacks.grep(/Object#squeeze;.*Zlib.deflate;.*\bdeflate\b/).first)
    skip "the kernel hides its symbols" if File.open("/proc/kallsyms", &:gets).to_i(16).zero?
    refute_empty stacks.grep(/Object#draw;.*IO#sysread;.*\bvfs_read\b/)
    refute_empty stacks.grep(/Object#nap;.*Kernel#sleep;.*;_*schedule\z/)
  end

  def test_nonblocking_forbids_native_frames_only_when_polling
    options = ["record", "-q", "-p", start_ruby(PARKED).pid.to_s, "-o", "out.rbsight", "-d", "0.1", "--native", "--nonblocking"]

    assert_fails(/--native pauses the process/, rbsight(*options, "--engine", "poll"), status: 2)
    rbsight!(*options, "--engine", "bpf")

    assert_operator total_under(collapsed("out.rbsight", "--metric", "wall"), "Shop#wait_for_customers"), :>, 0
  end

  def test_a_command_and_its_forks
    recording = record_command(RUBY, "--disable-gems", script(<<~RUBY), options: %w[--engine bpf -s])
      def in_child; burn(0.6); end
      def in_parent; burn(0.6); end
      fork { in_child; sleep 0.2 }
      in_parent
      Process.wait
    RUBY
    owners = report_json(recording)["processes"].map { collapsed(recording, "--pid", _1["pid"].to_s).keys.flatten.grep(/#in_/).uniq }

    assert_equal [["Object#in_child"], ["Object#in_parent"]], owners.sort
  end

  def test_a_process_that_ends_before_a_flush_keeps_the_kernels_cpu_time
    target = start_ruby("ready; $stdin.gets; burn(0.3); sleep 0.2; exit!")
    recorder = start_recording(target.pid, "-q", "--engine", "bpf")
    target.input.puts
    finish(recorder)

    assert_operator report_json("out.rbsight")["processes"][0]["kernel_cpu_seconds"], :>, 0.15
  end

  def test_short_lived_threads_keep_their_time
    recording, printed = record_program(<<~RUBY, "-r", "499")
      def errand; burn(0.001); end
      p Array.new(600) { Thread.new { began = cpu; errand; cpu - began }.value }.sum
    RUBY

    assert_in_epsilon Float(printed), total_under(collapsed(recording), "Object#errand") / 1e6, 0.25
  end

  # The recorder is stopped meanwhile, so that all the threads are gone when it reads their samples.
  def test_a_thread_in_the_place_of_an_ended_one_is_another
    [RUBY, other_ruby("2.7.2"), other_ruby("4.0.6")].product([[], ["--on-cpu"]]) do |ruby, options|
      target = start_ruby("#{RELAY}ready; $stdin.gets; RUNNERS.each { |name| turn(name) }; stop_others; ready; sleep", ruby:)
      FileUtils.rm_f(path("out.rbsight"))
      recorder = start_recording(target.pid, "-q", "--engine", "bpf", "-r", "999", *options)
      Process.kill("STOP", recorder.pid)
      target.input.puts
      read_line(target)
      %w[CONT INT].each { Process.kill(_1, recorder.pid) }
      finish(recorder)

      assert_relay "out.rbsight", "cpu"
      assert_equal [4, 4], report_json("out.rbsight")["threads"].map { _1["name"] }.tally.values_at("a", "b")
    end
  end

  def test_a_renamed_thread_stays_one_and_a_sleeping_one_can_be_named
    recording, = record_program(<<~RUBY, "-r", "999")
      named("before") { burn(0.02); GC.start; Thread.current.name = "after" * 20; burn(0.02) }.join
      sleeper = Thread.new { sleep }
      settle
      sleeper.name = "sleeper"
      sleep 0.05
    RUBY

    assert_equal ["after" * 20, "main", "sleeper"], report_json(recording)["threads"].map { _1["name"] }.sort
  end

  def test_a_deadlock_from_before_the_recording_or_within_it
    deadlock = <<~RUBY
      locks, gate = [Mutex.new, Mutex.new], Queue.new
      [locks, locks.reverse].each { |first, second| Thread.new { first.lock; gate.pop; second.lock } }
      settle; gate.close; sleep 0.05; settle
    RUBY
    [["sleep 1.5", deadlock], ["#{deadlock}; sleep 1.5", ""]].each do |code, setup|
      assert_includes report_json(record_program(code, setup:).first)["findings"].map { _1["kind"] }, "deadlock"
    end
  end

  def test_on_cpu_leaves_waits_out
    recording, = record_program("def nap; sleep 0.3; end; nap; burn(0.2)", "--on-cpu")
    wall = collapsed(recording, "--metric", "wall")

    assert_operator total_under(wall, "Object#burn"), :>, 120_000
    assert_operator total_under(wall, "Object#nap"), :<, 50_000
  end

  def test_samples_that_find_no_room_are_counted
    target = start_ruby("def dive(n); n.zero? ? burn(0.4) : dive(n - 1); end; ready; $stdin.gets; dive(600); ready; sleep")
    recorder = start_recording(target.pid, "-q", "--engine", "bpf", "-r", "10000")
    Process.kill("STOP", recorder.pid)
    target.input.puts
    read_line(target)
    %w[CONT INT].each { Process.kill(_1, recorder.pid) }
    finish(recorder)
    report = report_json("out.rbsight")

    assert_operator report["samples"], :>, 50
    assert_operator report["lost_samples"], :>, 50
  end
end
