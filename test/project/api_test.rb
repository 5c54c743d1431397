# frozen_string_literal: true

require "pathname"
require_relative "../test_helper"
require_relative "../../lib/rbsight"

class ApiTest < RbsightTest
  def setup = assert(Rbsight.available?, Rbsight::Extension.problem)

  def teardown = assert_nil(Rbsight.stop, "a session was left running")

  def test_a_recording_without_out_reports_and_leaves_no_file
    before = ENV["TMPDIR"]
    ENV["TMPDIR"] = dir
    recording = Rbsight.profile { first_job }
    assert_nil recording.path
    assert_nil recording.error
    assert_empty Dir.children(dir)
    assert_includes recording.summary(method: "ApiTest#first_job"), "ApiTest#burn"
    assert_equal Encoding::UTF_8, recording.summary.encoding
  ensure
    ENV["TMPDIR"] = before
  end

  def test_out_is_replaced_and_the_command_line_reads_it
    Rbsight.profile(out: path("a.rbsight")) { first_job }
    recording = Rbsight.profile(out: Pathname(path("a.rbsight"))) { second_job }
    assert_equal path("a.rbsight"), recording.path
    assert_equal %w[second], jobs(recording)
    assert_equal rbsight!("report", "a.rbsight").out, recording.summary
  end

  def test_write_picks_the_format_by_suffix_or_name
    recording = Rbsight.profile { first_job }
    assert_equal path("a.json"), recording.write(path("a.json"))
    recording.write(path("a.rbsight"))
    assert_equal report_json("a.rbsight"), JSON.parse(File.read(path("a.json")))
    recording.write(path("b.json"), format: :collapsed, metric: :wall, lines: true)
    assert_equal rbsight!("report", "a.rbsight", "-f", "collapsed", "--metric", "wall", "--lines").out, File.read(path("b.json"))
    assert_equal "\x1f\x8b".b, File.binread(recording.write(path("a.pb.gz")), 2)
  end

  def test_reports_take_filters
    recording = Rbsight.profile do
      Rbsight.label(job: "one") { first_job }
      second_job
    end
    assert_equal %w[first second], jobs(recording, state: %i[ruby gc], thread: "ma*", pid: Process.pid, from: 0)
    assert_equal %w[first], jobs(recording, label: {job: "one"})
    assert_equal %w[first], jobs(recording, label: "job=one")
  end

  def test_reports_take_a_table_and_its_length
    recording = Rbsight.profile(out: path("a.rbsight")) { [first_job, second_job] }
    assert_equal rbsight!("report", "a.rbsight", *%w[--show methods --top 2 -f markdown]).out, recording.render(:markdown, show: :methods, top: 2)
    assert_match(/unknown table "sql"/, assert_raises(ArgumentError) { recording.summary(show: :sql) }.message)
    assert_match(/top: takes a number of rows/, assert_raises(ArgumentError) { recording.summary(top: 0) }.message)
  end

  def test_reports_count_a_gem_as_the_application
    recording = Rbsight.profile { first_job }
    owners = ->(**options) { JSON.parse(recording.render(:json, **options))["methods"].select { _1["function"].start_with?("Minitest") }.map { _1["owner"] }.uniq }
    assert_equal ["gem"], owners.call
    assert_equal ["application"], owners.call(app: "minitest")
    assert_equal ["application"], owners.call(app: %w[other minitest])
  end

  def test_a_failed_write_leaves_the_file
    recording = Rbsight.profile { first_job }
    write_file("a.txt", "precious")
    [{format: :gif}, {metric: :joy}, {state: :bliss}, {label: "bare"}, {from: -1}, {colour: true}].each do |options|
      assert_raises(ArgumentError, options.inspect) { recording.write(path("a.txt"), **options) }
    end
    assert_equal "precious", File.read(path("a.txt"))
    assert_includes assert_raises(Rbsight::Error) { recording.write(path("missing/a.txt")) }.message, "No such file"
  end

  def test_stop_takes_the_newest_session_and_may_be_repeated
    outer = Rbsight.start
    first_job
    inner = Rbsight.start
    second_job
    assert_same Rbsight.stop, inner.stop
    assert_equal [true, false], [outer.running?, inner.running?]
    assert_equal [%w[first second], %w[second]], [jobs(outer.stop), jobs(inner.stop)]
  end

  def test_an_exception_passes_through_and_the_recording_is_saved
    assert_raises(ZeroDivisionError) { Rbsight.profile(out: path("a.rbsight")) { first_job || 1 / 0 } }
    assert_operator total_under(collapsed("a.rbsight"), "ApiTest#first_job"), :>, 0
  end

  def test_a_signal_handler_can_start_and_stop
    results = Queue.new
    previous = trap("USR1") { results << (Rbsight.stop || Rbsight.start) }
    kinds = Array.new(2) { Process.kill("USR1", Process.pid) && results.pop.class }
    assert_equal [Rbsight::Session, Rbsight::Recording], kinds
  ensure
    trap("USR1", previous)
  end

  def test_bad_options_are_named_and_touch_nothing
    write_file("a.rbsight", "precious")
    [
      {rate: 0}, {rate: 10_001}, {rate: "99"}, {rate: 9.5}, {alloc: 0}, {heap: "no"}, {native: :some}, {threads: []},
      {threads: Thread.current}, {threads: [1]}, {rat: 5}, {out: 5}, {out: ""}
    ].each do |options|
      error = assert_raises(ArgumentError) { Rbsight.profile(out: path("a.rbsight"), **options) { flunk } }
      assert_includes error.message, options.keys.first.to_s
    end
    assert_raises(ArgumentError) { Rbsight.profile(out: path("a.rbsight")) }
    assert_equal "precious", File.read(path("a.rbsight"))
  end

  def test_an_unwritable_path_fails_before_the_block
    error = assert_raises(Rbsight::Error) { Rbsight.profile(out: path("missing/a.rbsight")) { flunk } }
    assert_equal "cannot write #{path("missing/a.rbsight")}: No such file or directory", error.message
  end

  def test_a_file_in_use_is_refused_without_harm
    recording = Rbsight.profile(out: path("a.rbsight")) do
      first_job
      assert_raises(Rbsight::Error) { Rbsight.start(out: "#{dir}/./a.rbsight") }
    end
    assert_equal %w[first], jobs(recording)
  end

  def test_profiling_leaves_seeded_random_numbers_alone
    srand(1)
    Rbsight.profile {}
    assert_equal Random.new(1).rand, rand
  end

  private

  def first_job = burn

  def second_job = burn

  def burn
    deadline = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) + 0.15
    200_000.times { _1 * 2 } while Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) < deadline
  end

  def jobs(recording, **filters) = recording.render(:collapsed, **filters).scan(/ApiTest#(first|second)_job/).flatten.uniq.sort
end
