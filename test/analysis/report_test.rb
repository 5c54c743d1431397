# frozen_string_literal: true

require_relative "analysis_helper"

# The metrics, the filters and the command line.
class ReportTest < AnalysisTest
  EXPORT = [MAIN, "Export#rows export.rb:14"].freeze
  QUERY = ["Api#query api.rb:5", "IO#read"].freeze

  def setup
    record do
      run "exporter", 6, EXPORT
      collect "exporter", 1, EXPORT
      run "exporter", 1, []
      await_gvl "web-1", 4, QUERY, count: 40, by: "exporter", by_frames: EXPORT, labels: {endpoint: "GET /a", tenant: "x"}
      await_gvl "web-1", 1, QUERY
      block "web-1", 3, QUERY, count: 31, labels: {endpoint: "GET /b"}
      event :fiber_wait, "web-1", seconds: 9, count: 3, frames: QUERY
      event :spell, "web-1", seconds: 9, activity: :blocked, count: 1, frames: QUERY
      event :allocation, "exporter", at: 1, weight: 8000, count: 20, frames: EXPORT
      event :heap, "exporter", at: 2, seconds: 1, weight: 500, count: 5, frames: EXPORT
      event :heap, "exporter", at: 8, seconds: 5, weight: 700, count: 7, frames: EXPORT
    end
    record(pid: 101) { run :main, 2, [MAIN] }
  end

  def total(metric, *filters) = json("--metric", metric, *filters)["total"]

  def test_each_metric
    expected = {"cpu" => 10, "wall" => 18, "gc" => 1, "gvl-wait" => 5, "gvl-caused" => 5, "fiber-wait" => 9, "waits" => 31,
                "alloc-objects" => 20, "alloc-bytes" => 8000, "heap-objects" => 7, "heap-bytes" => 700}
    assert_equal expected, expected.to_h { |metric, _| [metric, total(metric)] }
  end

  def test_caused_waiting_goes_to_the_holder_and_time_without_a_stack_still_counts
    assert_equal({%w[<main> Export#rows] => 4_000_000, ["(unsampled)"] => 1_000_000}, collapsed("a.rbsight", "--metric", "gvl-caused"))
    assert_equal 4, total("gvl-caused", "--thread", "exporter")
    assert_equal 1_000_000, collapsed("a.rbsight")[["(unsampled)"]]
  end

  def test_filters
    assert_equal 8, total("wall", "--thread", "web-*")
    assert_equal 2, total("wall", "--pid", "101")
    assert_equal 4, total("wall", "--state", "io", "--state", "gc")
    assert_equal 4, total("wall", "--state", "io,gc")
    assert_equal 4, total("wall", "--label", "endpoint=GET /a", "--label", "tenant=x")
    assert_equal 0, total("wall", "--label", "endpoint=GET /b", "--label", "tenant=x")
    assert_equal [101], json("--pid", "101")["processes"].map { _1["pid"] }
    assert_equal [%w[Api#query IO#read]], collapsed("a.rbsight", "--metric", "wall", "--method", "query").keys
  end

  def test_a_window_cuts_events_in_proportion_and_windows_add_up
    assert_in_delta 1.5, total("cpu", "--pid", "100", "--from", "1", "--to", "2.5"), 0.01
    assert_in_delta 1.5, json("--from", "1", "--to", "2.5")["seconds"]
    parts = [%w[--to 5.5], %w[--from 5.5 --to 6.5], %w[--from 6.5]].map { total("waits", *_1) }
    assert_equal [5, 31], [parts.first, parts.sum]
  end

  def test_the_heap_is_the_last_census_in_the_window
    assert_equal [500, 700], [total("heap-bytes", "--to", "5"), total("heap-bytes", "--from", "5")]
  end

  def test_rbspys_command_line
    rbsight!("report", "--input", "a.rbsight", "--output", "a.svg", "--format", "flamegraph", "--flame-min-width", "50")
    assert_includes File.read(path("a.svg")), "Export#rows"
    refute_includes File.read(path("a.svg")), "(unsampled)"
    assert_match(/70\.0% +70\.0%  Export#rows  export\.rb:14$/, rbsight!("report", "-i", "a.rbsight", "-o", "-", "-f", "summary_by_line").out)
  end

  def test_the_suffix_picks_the_format
    assert_empty rbsight!("report", "a.rbsight", "-o", "a.json").out
    assert_equal json, JSON.parse(File.read(path("a.json")))
  end

  def test_emptiness_is_explained
    assert_includes summary("--thread", "nobody"), 'No thread matches "nobody". Try "exporter", "web-*", "main".'
    assert_includes summary("--pid", "7"), "No process has pid 7. The recording has 100, 101."
    assert_match(/Nothing was recorded in that window. The input covers .* \(10.0 s\)\./, summary("--from", "60"))
    assert_includes summary("--label", "a=b"), "Nothing matches the filters."
    assert_includes summary("--thread", "web-1"), "No CPU time found with these filters. Try --metric wall."
    record("b.rbsight") { run :main, 1, [MAIN] }
    assert_match(/only `rbsight run --heap` records/, rbsight!("report", "b.rbsight", "-f", "collapsed", "--metric", "heap-bytes").err)
    assert_includes rbsight!("report", record("c.rbsight") {}).out, "Nothing was recorded"
  end

  def test_a_cut_recording_gives_its_whole_chunks_and_a_warning
    File.truncate(path("a.rbsight"), File.size(path("a.rbsight")) - 5)
    result = rbsight!("report", "a.rbsight", "-f", "json")
    assert_match(/a\.rbsight is cut or damaged/, result.err)
    assert_equal 8, JSON.parse(result.out)["total"]
  end

  def test_a_corrupt_chunk_is_skipped_and_later_ones_are_read
    bytes = File.binread(path("a.rbsight"))
    bytes.setbyte(100, bytes.getbyte(100) ^ 0xff)
    File.binwrite(path("a.rbsight"), bytes)
    result = rbsight!("report", "a.rbsight", "-f", "json")
    assert_match(/a\.rbsight is cut or damaged/, result.err)
    assert_equal [101], JSON.parse(result.out)["processes"].map { _1["pid"] }
  end

  def test_each_command_names_a_file_of_another_kind
    write_file("app.rb", "puts :hello\n")
    [%w[report app.rb], %w[diff a.rbsight app.rb], %w[view app.rb], %w[serve app.rb]].each do |arguments|
      assert_fails 1, /app\.rb: .*not a recording/, *arguments
    end
  end

  def test_wrong_usage
    assert_fails 2, /no recording given/, "report"
    assert_fails 2, /unknown metric "speed"\n.*gvl-caused/, "report", "a.rbsight", "--metric", "speed"
    assert_fails 2, /unknown state "busy"/, "report", "a.rbsight", "--state", "busy"
    assert_fails 2, /KEY=VALUE/, "report", "a.rbsight", "--label", "endpoint"
    assert_fails 2, /--to must be later than --from/, "report", "a.rbsight", "--from", "2", "--to", "1"
    assert_fails 2, /--from takes a time/, "report", "a.rbsight", "--from", "nan"
    assert_fails 1, /missing\.rbsight/, "report", "missing.rbsight"
  end

  def test_the_input_is_never_the_output
    before = File.binread(path("a.rbsight"))
    assert_fails 2, /would destroy the input/, "report", "a.rbsight", "-o", "./a.rbsight"
    assert_equal before, File.binread(path("a.rbsight"))
  end
end
