# frozen_string_literal: true

require_relative "history_helper"

class WindowTest < HistoryTest
  COVERS = /The input covers 2026-12-25 12:00:00 to 12:10:00 UTC \(600 s\)/

  # Minute N of each of two workers runs for N + 1 seconds, in a method of its own.
  def setup
    @names = Array.new(10) do |minute|
      [100, 101].map { |pid| period(NOON + minute * 60, pid:) { run :main, minute + 1, [MAIN, "Shop#m#{minute} shop.rb:3"] } }
    end
  end

  def minutes(*options, input: "spool", **settings)
    report = JSON.parse(rbsight!("report", input, "-f", "json", *options, **settings).out)
    report["methods"].filter_map { _1["function"][/#m(\d)/, 1]&.to_i }.sort
  end

  def test_a_directory_is_its_recordings
    write_file("spool/notes.txt", "not a recording")
    write_file("spool/slow/a.rbsight", "nor is this read")
    write_file("spool/just_begun.rbsight", "")
    assert_equal [600, 110, "2026-12-25T12:00:00+00:00", "2026-12-25T12:10:00+00:00"], spool_json.values_at("seconds", "cpu_seconds", "from", "to")
    assert_equal 110, report_json("spool", "spool/", @names[3][0])["cpu_seconds"]
    assert_equal [3], minutes("--from", "12:03", "--to", "12:04")
    write_file("spool/garbage.rbsight", "\0" * 100)
    assert_equal [110, 100], spool_json.values_at("cpu_seconds", "damaged_bytes")
    assert_fails 2, /would destroy the input/, "report", "spool", "-o", @names[0][0]
  end

  def test_every_way_to_give_a_time
    [%w[180 300], %w[3m 300.0], %w[12:03 12:05], %w[12:03:00 12:05:00.0], %w[-7m -300s], %w[2026-12-25T12:03 2026-12-25T12:05:00Z],
      ["2026-12-25 13:03+01:00", "2026-12-25T07:05-05"], %w[20261225T120300Z 20261225T1205Z], %w[13:03+01:00 12:05Z]].each do |from, to|
      assert_equal [3, 4], minutes("--from", from, "--to", to), "#{from} to #{to}"
    end
    assert_equal [*0..9], minutes("--from", "2026-12-25", "--to", "23:00")
    assert_equal [0], minutes("--from", "11:00", "--to", "12:01")
  end

  def test_times_of_day_are_local_and_shown_with_their_zone
    assert_equal [3, 4], minutes("--from", "21:03", "--to", "21:05", zone: "JST-9")
    assert_equal "2026-12-25 21:03:00 to 21:10:00 JST\n", rbsight!("report", "spool", "--from", "21:03", zone: "JST-9").out.lines[1]
    assert_equal [3, 4, 5], minutes("--from", "23:58", "--to", "0:01", zone: "XXX-11:55")
  end

  def test_a_time_of_day_is_its_last_occurrence
    period(NOON + 86_400 + 180) { run :main, 1, [MAIN, "Shop#m0 shop.rb:3"] }
    assert_equal [[0], [5]], [minutes("--from", "12:03", "--to", "12:04"), minutes("--from", "12:05", "--to", "12:06")]
  end

  def test_a_window_is_the_same_of_files_a_pipe_and_one_file
    whole = @names.flatten.map { File.binread(path(_1)) }.join
    write_file("whole.rbsight", whole)
    window = ["--from", "12:03:02", "--to", "-295s", "-f", "json"]
    reports = [["spool"], @names.flatten.reverse, ["whole.rbsight"], ["-"]].map do |input|
      JSON.parse(rbsight!("report", *input, *window, stdin: (input == ["-"]) ? whole : "").out).values_at("seconds", "cpu_seconds", "from")
    end
    assert_equal [[123, 24, "2026-12-25T12:03:02+00:00"]] * 4, reports
  end

  # To open a link to itself fails.
  def test_only_the_files_around_the_window_are_opened
    @names.values_at(2, 7, 8).flatten.each { File.unlink(path(_1)) && File.symlink(path(_1), path(_1)) }
    assert_equal [5], minutes("--from", "12:05:02", "--to", "12:06")
    assert_fails 1, /cannot read .*T1202/, "report", "spool"
    assert_fails 1, /cannot read .*T1207/, "report", "spool", "--from", "12:07"
  end

  def test_a_bad_time_says_what_the_input_covers
    ["noon", "", "24:00", "12:60", "12:5", "-10", "5x", "2026-02-30", "2026-12-25T", "12:00+1", "9999-01-01", "1e99", "inf"].each do |time|
      assert_fails 2, /--from takes a time, not "#{Regexp.escape(time)}"\n#{COVERS}/, "report", "spool", "--from", time
    end
    assert_fails 2, /--to must be later than --from\n#{COVERS}/o, "report", "spool", "--from", "12:05", "--to", "12:03"
    assert_fails 2, /--at 13:00 leaves nothing after it\n#{COVERS}/o, "diff", "spool", "--at", "13:00"
    assert_fails 2, COVERS, "serve", "spool", "--port", "0", "--to", "noon"
    assert_fails 2, /needs an input with dates/, "report", write_file("a.folded", "a;b 1\n"), "--from", "12:00"
  end

  def test_an_empty_window_says_what_the_input_covers
    [%w[--from 13:00], %w[--to 11:00], %w[--from 2026-12-24 --to 2026-12-25], %w[--from 12:03:30 --to 12:03:40]].each do |window|
      assert_match COVERS, rbsight!("report", "spool", *window).out
      assert_match COVERS, rbsight!("report", "spool", *window, "-f", "collapsed").err
      assert_match COVERS, rbsight!("view", "spool", *window, "--no-open", "-o", "a.html").err
      assert_fails 1, /window has nothing in it\nIts input covers 2026-12-25 12:00:00/, "diff", "spool", "spool", *window
    end
  end

  def test_diff_at_a_time
    diff = JSON.parse(rbsight!("diff", "spool", "--at", "12:05", "--from", "12:03", "--to", "12:06", "-f", "json").out)
    assert_equal ["cpu", 18, 12], diff.values_at("metric", "before", "after")
    assert_fails 2, /a pipe does not allow/, "diff", "-", "--at", "12:05"
  end
end
