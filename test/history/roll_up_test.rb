# frozen_string_literal: true

require_relative "history_helper"
require_relative "../production/backend"

class RollUpTest < HistoryTest
  PERIODS = File.join(ROOT, "build/bench/periods")
  # Each recording counts as 4 KB at least, so this bound has eight small periods rolled up, twice, and then merged.
  SMALL = %w[--max-size 20KB].freeze
  CHANGES = %w[openat write fsync renameat unlinkat].freeze

  def small_periods(minutes = 0...6, pid: 100)
    minutes.map { |minute| served(NOON + minute * 60, [["GET /", {"Shop#list" => 0.5 + minute % 10, "Db#fetch" => 0.25}]] * 3, pid:) }
  end

  def busy_periods(*operands) = FileUtils.mkdir_p(path("spool")).then { capture!(PERIODS, "spool", *operands.map(&:to_s)) }

  def files = Dir.children(path("spool")).sort

  def totals(*options)
    report = spool_json(*options)
    {
      whole: report.values_at("seconds", "cpu_seconds", "samples", "from", "to", "losses", "overhead_cpu_seconds"),
      processes: report["processes"].map { _1.except("where") }, gc: report["gc"],
      labels: report["labels"].map { |row| row.reject { |key, _| key.match?(/\Ap\d\d_/) } },
      statements: report["statements"].map { _1.values_at("text", "function", "count", "seconds", "max_seconds") }
    }
  end

  def test_totals_stay_exact_and_the_rest_close
    busy_periods 2, 0, 8, 4
    before, detail, window = totals, spool_json, totals("--from", "00:01", "--to", "00:03")
    assert_match(/Rolled up \d+ periods/, rbsight!("roll-up", "spool", "--max-size", "3MB").out)
    assert_operator files.sum { File.size(path("spool/#{_1}")) }, :<, 2_000_000
    totals.each { |part, value| assert_equal before[part], value }
    assert_equal window[:labels].map { _1["requests"] }, totals("--from", "00:01", "--to", "00:03")[:labels].map { _1["requests"] }
    after = spool_json
    detail["labels"].zip(after["labels"]).product(%w[p50_seconds p95_seconds p99_seconds]) { |(old, new), key| assert_in_epsilon old[key], new[key], 0.05 }
    detail["methods"].first(3).each { |old| assert_in_epsilon old["total"], after["methods"].find { _1["function"] == old["function"] }["total"], 0.15 }
    assert_equal [%w[slowdown Rates#fetch]] * 2, [detail, after].map { _1["findings"].first.then { |found| [found["kind"], found.dig("culprit", "function")] } }
    assert_match(/Old periods are summed by steps/, after["notes"].join)
  end

  def test_a_small_program_loses_only_the_order_within_a_step
    small_periods
    period(NOON, pid: 101) do
      order "loss", "buffer full", 3
      order "note", "A note."
      block "worker", 5, [MAIN, "Job#wait job.rb:3", "Thread::Mutex#lock"], lock: 1, by: :main, by_frames: [MAIN]
      event :allocation, weight: 800, count: 10, samples: 2, name: "String", frames: [MAIN]
      [10, 20].each { event :heap, at: _1, weight: _1, count: 1, samples: 1, name: "Hash", frames: [MAIN] }
      event :counter, nil, at: 3, name: "rss_bytes", weight: 7000
    end
    before = spool_json.except("notes")
    rbsight!("roll-up", "spool", "--max-size", "4KB")
    assert_equal [1, before], [files.size, spool_json.except("notes")]
    assert_includes spool_json["notes"], "A note."
    %w[html firefox perfetto pprof speedscope otlp callgrind].each { assert_empty rbsight!("report", "spool", "-f", _1, "-o", "out").err }
  end

  def test_a_window_moves_to_the_edges_of_steps
    small_periods [0, 200, 400, 600]
    rbsight!("roll-up", "spool", "--max-size", "4KB")
    report = spool_json("--from", "15:20:30", "--to", "15:21")
    assert_equal ["2026-12-25T15:20:00+00:00", "2026-12-25T15:25:00+00:00", 3], [report["from"], report["to"], report.dig("labels", 0, "requests")]
    assert_match(/steps of up to 5 min.*window was moved/, report["notes"].join)
    piped = rbsight!("report", "-", "--from", "15:20:30", "--to", "15:21", "-f", "json", stdin: File.binread(path("spool/#{files.first}")))
    assert_equal report["labels"], JSON.parse(piped.out)["labels"]
  end

  def test_the_tail_and_a_deadlock_outlive_it
    usual, slow = {"Shop#list" => 0.1}, {"Shop#list" => 0.1, "Api#fetch" => 1}
    served NOON, Array.new(100) { ["GET /", (_1 % 20 == 7) ? slow : usual] }
    period(NOON, pid: 101) do
      60.times { |second| [%w[a b], %w[b a]].each_with_index { |(one, other), lock| block one, 1, [MAIN, "Thread::Mutex#lock"], count: second.zero? ? 1 : 0, lock: lock + 1, by: other } }
    end
    tail = rbsight!("report", "spool", "--tail").out[/^.*Api#fetch.*$/]
    rbsight!("roll-up", "spool", "--max-size", "4KB")
    assert_includes rbsight!("report", "spool", "--tail").out, tail
    assert_equal "deadlock", spool_json.dig("findings", 0, "kind")
  end

  def test_a_copy_that_kept_the_periods_counts_them_once
    small_periods
    before = totals
    FileUtils.cp_r(path("spool"), path("copy"))
    [SMALL, %w[--max-size 4KB]].each do |size|
      rbsight!("roll-up", "spool", *size)
      FileUtils.cp_r(path("spool/."), path("copy"))
    end
    FileUtils.cp_r(path("copy/."), path("spool"))
    assert_equal before, totals
    assert_equal before[:whole][1], report_json(*files.reverse.map { "spool/#{_1}" })["cpu_seconds"]
  end

  def test_what_is_open_foreign_or_a_slow_request_stays
    open, *, slow = small_periods
    kept = [File.basename(open), File.basename(slow).sub(".rbsight", "-GET-page.rbsight"), "mine.rbsight"]
    File.rename(path(slow), path("spool/#{kept[1]}"))
    File.rename(path(small_periods([7]).first), path("spool/mine.rbsight"))
    File.open(path(open)) { _1.flock(File::LOCK_EX) && rbsight!("roll-up", "spool", "--max-size", "4KB") }
    assert_equal kept, files.grep_v(/rolled/)
    assert_match(/Nothing to roll up/, rbsight!("roll-up", "spool").out)
    assert_fails 1, /cannot roll up the directory none/, "roll-up", "none"
  end

  # Yields after each run that `fault` cut short at another call that changes the directory.
  def each_interruption(fault, calls: CHANGES)
    skip "strace is not installed" unless system("strace -V", out: File::NULL)
    FileUtils.cp_r(path("spool"), path("pristine"))
    capture!("strace", "-o", "calls", RBSIGHT, "roll-up", "spool", *SMALL)
    calls.each do |call|
      File.readlines(path("calls")).grep(/\A#{call}\(/).each.with_index(1) do |line, count|
        next if (call == "openat" && !line.include?("O_CREAT")) || line.start_with?("write(1,")

        FileUtils.rm_rf(path("spool"))
        FileUtils.cp_r(path("pristine"), path("spool"))
        refute_predicate capture("strace", "-o", File::NULL, "-e", "inject=#{call}:#{fault}:when=#{count}", RBSIGHT, "roll-up", "spool", *SMALL).status, :success?, line
        yield line
      end
    end
  end

  def assert_survives(fault)
    small_periods
    before = totals
    interruptions = 0
    each_interruption(fault) do |call|
      interruptions += 1
      assert_equal before, totals, call
      rbsight!("roll-up", "spool", *SMALL)
      assert_equal [before, []], [totals, files.grep(/\A\./)], call
    end
    assert_operator interruptions, :>, 20
  end

  def test_a_kill_at_any_point_loses_and_doubles_nothing = assert_survives("signal=KILL")

  def test_a_full_disk_at_any_point_loses_and_doubles_nothing = assert_survives("error=ENOSPC")

  def test_a_reader_and_other_roll_ups_may_run_meanwhile
    small_periods 0...60
    before = totals
    rollers = Array.new(2) { Thread.new { 236.step(8, -12) { rbsight!("roll-up", "spool", "--max-size", "#{_1}KB") } } }
    assert_equal before, totals while rollers.any?(&:alive?)
    rollers.each(&:join)
    assert_equal [before, 1], [totals, files.size]
  end

  def pushed_cpu_seconds(server) = server.profiles("cpu").sum { |profile| profile.total("cpu") } / 1e9

  def push_until(server, seconds)
    watcher = spawn(CLEAN_ENV.merge("no_proxy" => "*"), RBSIGHT, "push", "--watch", "spool", "--to", "pyroscope=#{server.url}", chdir: dir, err: File::NULL)
    wait_until("the uploads") { pushed_cpu_seconds(server) >= seconds }
  ensure
    Process.kill("TERM", watcher)
    Process.wait(watcher)
  end

  # The periods are recent, or the server would refuse them. The last is new to each push, which it therefore ends.
  def test_each_period_is_pushed_once_wherever_it_is_killed
    skip "built without libcurl" unless rbsight("push", "--help").status.success?
    server = Backend.new
    start = Time.now - 1800
    add = ->(minute) { period(start + minute * 60) { run :main, 1, [MAIN] } }
    3.times(&add)
    push_until server, 3
    (3..5).each(&add)
    each_interruption("signal=KILL", calls: %w[renameat]) { assert_rest_is_pushed(server, add) }
    FileUtils.rm_rf(path("spool"))
    FileUtils.mv(path("pristine"), path("spool"))
    each_interruption("signal=KILL", calls: %w[unlinkat]) { assert_rest_is_pushed(server, add) if _1.match?(/"[^.].*\) += 0/) }
  ensure
    server&.close
  end

  def assert_rest_is_pushed(server, add)
    expected = pushed_cpu_seconds(server) + 4
    add.call(6)
    push_until server, expected
    rbsight!("roll-up", "spool", "--max-size", "4KB")
    add.call(7)
    push_until server, expected + 1
    assert_equal expected + 1, pushed_cpu_seconds(server)
  end

  def test_continuous_mode_rolls_up_a_directory_that_fills_while_it_runs
    busy_periods 1, 0, 6
    before = spool_json["labels"].map { _1["requests"] }
    File.rename(path("spool"), path("later"))
    capture!(RUBY, "-I#{ROOT}/lib", "-rrbsight", "-rfileutils", "-e", <<~RUBY)
      Rbsight.continuous(dir: "spool", max_size: "6MB", period: 1)
      sleep 0.02 while Dir["spool/*.rbsight"].empty?
      FileUtils.mv(Dir["later/*.rbsight"], "spool")
      sleep 0.02 while Dir["spool/*-web-100-1.rbsight"].any?
    RUBY
    assert_equal [true, before], [files.grep(/rolled/).any?, spool_json["labels"].map { _1["requests"] }]
  end

  def test_continuous_mode_rolls_up_and_deletes_nothing
    busy_periods 1, 0, 6
    before = spool_json["labels"].map { _1["requests"] }
    program = 'Rbsight.continuous(dir: "spool", max_size: "6MB"); sleep 0.02 while Dir["spool/*-web-100-1.rbsight"].any?; p Process.waitall'
    assert_equal "[]\n", capture!(RUBY, "-I#{ROOT}/lib", "-rrbsight", "-e", program).out
    assert_equal [true, before], [files.grep(/rolled/).any?, spool_json["labels"].map { _1["requests"] }]
  end
end
