# frozen_string_literal: true

require_relative "history_helper"

# More than a million events, against two halves that are each reported as they were recorded.
class LongInputTest < HistoryTest
  SUMMED = %w[requests request_seconds queries cpu_seconds waits gvl_waits samples].freeze

  def sums(*reports)
    reports.flat_map { _1["labels"] }.group_by { _1["value"] }.sort.to_h.transform_values { |rows| SUMMED.map { |key| rows.sum { _1[key] }.round(6) } }
  end

  def test_one_large_file_keeps_its_totals_and_its_slowdown
    FileUtils.mkdir(path("spool"))
    capture!(File.join(ROOT, "build/bench/periods"), "spool", "1", "0", "44", "30")
    periods = Dir[path("spool/*")]
    File.open(path("long.rbsight"), "wb") { |file| periods.each { IO.copy_stream(_1, file) } }
    halves = periods.each_slice(22).map { report_json(*_1) }
    whole = report_json("long.rbsight")
    assert_equal [[], [], 1], [*halves.map { _1["notes"] }, whole["notes"].grep(/summed by steps/).size]
    assert_equal [sums(*halves), halves.sum { _1["gc"]["runs"] }], [sums(whole), whole["gc"]["runs"]]
    assert_equal ["GET /page/1", "Rates#fetch"], whole["findings"].first.then { [_1["endpoint"], _1.dig("culprit", "function")] }
    assert_in_delta Time.utc(2026, 12, 25, 0, 30), Time.iso8601(whole["findings"].first["since"]), 5
    assert_equal halves.last.slice("labels", "notes"), report_json("long.rbsight", "--from", "00:22").slice("labels", "notes")
  end
end
