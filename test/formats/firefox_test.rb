# frozen_string_literal: true

require_relative "formats_helper"
require_relative "readers"

class FirefoxTest < FormatsTest
  def cli(*arguments) = capture(tool("profiler-cli"), *arguments, env: {"PROFILER_CLI_SESSION_DIR" => path("sessions")})

  # `load` gives its daemon half a second, and leaves it starting if that was too little.
  def with_profile(file)
    cli("load", file)
    wait_until("profiler-cli to load the profile") { cli("profile", "info").status.success? }
    yield
  ensure
    cli("stop", "--all")
  end

  def query(*arguments) = JSON.parse(cli(*arguments, "--json").out)

  def test_the_firefox_profiler_reads_names_totals_and_markers
    with_profile(export("firefox", "--metric", "wall", from: sample_recording("timeline"))) do
      functions = query(*%w[thread functions --thread t-0])["functions"]
      totals = functions.to_h { [_1["name"], _1.values_at("selfSamples", "totalSamples").map(&:round)] }
      assert_equal [[0, 1000], [450, 550], [150, 150], [100, 100], [300, 300]],
        totals.values_at(*%w[<main> Report#render Tree#walk page_fault Kernel#sleep])

      markers = %w[t-0 t-1].flat_map { query("thread", "markers", "--thread", _1, "--list")["flatMarkers"] }
      assert_equal [["Fiber wait", 250], ["GC", 50], ["GVL wait", 400], ["I/O", 400], ["Sleep", 300], ["request", 500], ["request", 900]],
        markers.map { [_1["name"], _1["duration"].round] }.sort
      labels = markers.to_h { [_1["name"], _1["label"].strip] }
      assert_equal ["main Report#render", "phase=mark cause=newobj"], labels.values_at("GVL wait", "GC")
      assert_match(/3 threads across 2 processes.*Memory.*1\.00MB/m, cli("profile", "info").out)
    end
  end

  # The profiler's own reader lets an index out of range pass.
  def test_tables_are_whole
    file = File.read(export("firefox"))
    JSON.parse(file)["threads"].each do |thread|
      thread.values.grep(Hash).each { |table| assert_equal [table["length"]], table.values.grep(Array).map(&:size).uniq }
      samples = thread["samples"]
      assert_equal samples["time"].sort, samples["time"]
    end
    assert_equal CPU_MS, Readers.firefox(file)
  end

  def test_every_metric
    recording = sample_recording
    TOTALS.each do |metric, total|
      weights = export_json("firefox", "--metric", metric, from: recording)["threads"].flat_map { _1["samples"]["weight"] }
      assert_in_delta total, weights.sum * (time?(metric) ? MS : 1), 0.5, metric
    end
  end
end
