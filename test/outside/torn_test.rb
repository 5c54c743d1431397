# frozen_string_literal: true

require_relative "outside_helper"

# Memory that changes under the reader, or holds nonsense.
class TornTest < OutsideTest
  def start_torn(ruby, **options) = start_ruby("load #{workload("torn.rb").dump}; ready; loop { Torn.run }", ruby:, prefix: on_cpu(-1), **options).pid

  def impossible?(frames)
    chain = frames.drop_while { !_1.match?(/\ATorn\.[ab]\d|unknown/) }
    chain.pop if chain.last == "(frames omitted)"
    chain != Array.new(chain.size) { "Torn.#{chain.first.to_s[5]}#{_1}" }
  end

  # Only a reader on another CPU sees torn stacks.
  def stacks_from_another_cpu(pid, *options)
    capture!(*on_cpu(0), RBSIGHT, "record", "-q", "-p", pid.to_s, "-r", "3000", "-d", "0.6", "-o", "out.rbsight", *options)
    collapsed("out.rbsight", "--metric", "wall")
  end

  def impossible_share(pid, *options)
    stacks = stacks_from_another_cpu(pid, *options)
    assert_operator total_under(stacks, /Torn\.[ab]\d/), :>, stacks.values.sum * 0.3
    stacks.sum { |frames, value| impossible?(frames) ? value : 0 }.fdiv(stacks.values.sum)
  end

  # One sample after a stall of 3 ms weighs as much as the limit, hence the median.
  def assert_few_impossible(pid) = assert_operator(Array.new(5) { impossible_share(pid) }.sort[2], :<=, 0.005)

  def test_few_stacks_are_impossible = assert_few_impossible(start_torn(other_ruby("3.4.8")))

  # Compiled, both chains come and go within one read.
  def test_few_stacks_are_impossible_under_yjit = assert_few_impossible(start_torn(other_ruby("3.4.8"), env: {"RUBY_YJIT_ENABLE" => "1"}))

  # A view lasts about two microseconds, which is less than a copy of the whole stack takes.
  def test_short_calls_keep_their_time
    pid = start_ruby("load #{workload("cpu_deep.rb").dump}; ready; loop { CpuDeep.run }", prefix: on_cpu(-1)).pid
    exact, sampled = [["--pause"], []].map do |options|
      stacks = stacks_from_another_cpu(pid, *options)
      total_under(stacks, /\ACpuDeep\.view/).fdiv(stacks.values.sum)
    end

    assert_operator sampled, :>, exact * 0.6
  end

  def test_none_is_with_pause
    [RUBY, other_ruby("3.4.8")].each { assert_equal 0, impossible_share(start_torn(_1), "--pause") }
  end

  # Each method's name is in its file's name and in its caller's, so a name left over from a dead one shows.
  def test_names_stay_right_under_eval_gc_and_compaction
    [RUBY, other_ruby("4.0.6")].each do |ruby|
      target = start_ruby(<<~'RUBY', ruby:)
        module Made; end
        ready
        1.step do |n|
          Made.module_eval("def self.outer#{n}; inner#{n}; end; def self.inner#{n}; burn(0.0005); end", "made#{n}.rb")
          Made.send("outer#{n}")
          Made.singleton_class.send(:remove_method, "outer#{n}", "inner#{n}")
          GC.start if n % 7 == 0
          GC.compact if n % 40 == 0
        end
      RUBY
      stacks = collapsed(record(target.pid, "-r", "1000", "-d", "1"), "--metric", "wall", "--lines")
      made = stacks.keys.map { _1.grep(/\AMade\./) }.reject(&:empty?)

      assert_operator made.size, :>, 10
      assert_empty made.reject { |frames| frames.join.scan(/(?:outer|inner|made)(\d+)/).uniq.one? }
      assert_operator total_under(stacks, /unknown/), :<, stacks.values.sum * 0.1
    end
  end

  def test_killing_rbsight_never_leaves_the_target_stopped
    target = start_ruby(BUSY)
    8.times do |round|
      FileUtils.rm_f(path("out.rbsight"))
      recorder = start_recording(target.pid, "--pause", "-r", "10000")
      sleep 0.003 * round
      Process.kill("KILL", recorder.pid)
      finish(recorder)

      refute_match(/t/i, process_state(target.pid))
    end
  end

  def test_pausing_loses_no_signal_and_no_exit_status
    result = rbsight("record", "-q", "--pause", "-r", "5000", "--", RUBY, "--disable-gems", script(<<~RUBY))
      count = 0
      trap("USR1") { count += 1 }
      parent = $$
      reader, writer = IO.pipe
      fork { 150.times { Process.kill("USR1", parent); reader.getc } }
      150.times { |sent| nil until count > sent; writer.putc "." }
      Process.wait
      exit 42
    RUBY

    assert_equal 42, result.status.exitstatus, result.err
  end

  def test_a_stopped_target_is_read_and_stays_stopped
    target = start_ruby(PARKED)
    Process.kill("STOP", target.pid)
    wait_until("the stop") { process_state(target.pid) == "T" }

    assert_clerk snapshot(target.pid, "--pause")
    assert_equal "T", process_state(target.pid)
  end

  def test_pausing_beside_a_debugger_is_refused
    target = start_ruby(BUSY)
    tracer = start(installed!("strace"), "-e", "trace=none", "-p", target.pid.to_s)
    assert_match(/attached/, read_line(tracer))
    result = wait_until("a look at the running thread") do
      rbsight("snapshot", "--pause", "-p", target.pid.to_s).then { _1 unless _1.status.success? }
    end

    assert_fails(/process #{tracer.pid} is tracing it/, result)
  end

  def test_scrambled_memory_gives_an_answer_or_an_error
    target = start_ruby("def dive(n); n.zero? ? sleep : [1].each { dive(n - 1) }; end; 8.times { Thread.new { dive(20) } }; #{PARKED}")
    Process.kill("STOP", target.pid)
    ranges = File.read("/proc/#{target.pid}/maps").scan(/^(\h+)-(\h+) rw-p/).map { _1.hex..._2.hex }.select { _1.size < 8 << 20 }
    random = Random.new(1)
    File.open("/proc/#{target.pid}/mem", "r+b") do |memory|
      pages = ranges.flat_map { _1.step(4096).to_a }.select { memory.pread(4096, _1).count("^\0") > 256 }
      12.times do
        pages.each do |page|
          word = [random.rand(1 << 64), pages.sample(random:) + 8 * random.rand(512), 1 << 40].sample(random:)
          memory.pwrite([word].pack("Q"), page + 8 * random.rand(512))
        end
        assert_includes [0, 1], rbsight("snapshot", "-p", target.pid.to_s, "--native").status.exitstatus
        assert_includes [0, 1], rbsight("record", "-q", "-d", "0.03", "-p", target.pid.to_s).status.exitstatus
      end
    end
  end
end
