# frozen_string_literal: true

require_relative "formats_helper"

class PprofTest < FormatsTest
  # From each name to its flat and cumulative milliseconds.
  def top(file, *options)
    rows = go_pprof("-top", "-unit=ms", "-nodefraction=0", *options, file).scan(/^ *(\d+)\S* +\S+% +\S+% +(\d+)\S* +\S+% +(.*)/)
    rows.to_h { |flat, cumulative, name| [name, [Integer(flat), Integer(cumulative)]] }
  end

  def test_go_reads_names_and_totals
    file = export("pprof")
    assert_equal({"<main>" => [0, 800], "Report#render" => [450, 550], "Api#query" => [200, 200],
                  "Tree#walk" => [150, 150], "Tree#visit" => [0, 150], "Job#perform" => [100, 100],
                  "Zlib.deflate" => [0, 100], "deflate" => [0, 100], "page_fault" => [100, 100]}, top(file))
    assert_equal [450, 550], top(file, "-lines")["Report#render /app/shop.rb:21"]
    assert_equal [400, 400], top(file, "-sample_index=gvl_caused")["Report#render"]
  end

  def test_go_reads_every_metric
    raw = go_pprof("-raw", export("pprof", "--metric", "wall"))
    types = raw[/^Samples:\n(.*)/, 1].split
    assert_equal "wall/nanoseconds[dflt]", types[1]
    totals = raw[/^Samples:.*^Locations/m].scan(/^([\d ]+):/).map { _1[0].split.map(&:to_i) }.transpose.map(&:sum)
    assert_equal({"samples" => 100, **SAMPLE_TYPES.zip(TOTALS.values).to_h}, types.map { _1[/\w+/] }.zip(totals).to_h)
  end

  def test_go_filters_by_labels
    file = export("pprof", "--metric", "wall")
    assert_equal({"Api#query" => [600, 1000], "IO#read" => [400, 400]}, top(file, "-tagfocus=endpoint=GET /posts"))
    assert_equal({"Api#query" => [400, 400]}, top(file, "-tagfocus=state=gvl"))
    assert_match(/Job#perform/, go_pprof("-traces", file)[/pid: +4300.*?^-/m])
    assert_equal %w[Api#query IO#read], top(file, "-tagfocus=thread=web").keys.sort
  end

  def test_our_own_export_reads_back
    recording = sample_recording
    file = export("pprof", from: recording)
    filters = [%w[--thread web], %w[--pid 4300], %w[--state idle], ["--label", "endpoint=GET /posts"]]
    options = (TOTALS.keys - ["gvl-caused"]).map { ["--metric", _1] } + filters.map { ["--metric", "wall", *_1] }
    options.each { assert_equal collapsed(recording, "--lines", *_1), collapsed(file, "--lines", *_1), _1 }
  end

  def test_a_file_that_go_wrote
    file = export("pprof")
    capture!(tool("go"), "tool", "pprof", "-proto", "-output", "go.pb.gz", file, file, timeout: 900)
    assert_equal cpu_stacks(2000), collapsed("go.pb.gz")
  end

  def varint(number) = (number < 128) ? [number].pack("C") : [number & 127 | 128].pack("C") + varint(number >> 7)

  def encode(*fields)
    fields.each_slice(2).map do |field, value|
      value = encode(*value) if value.is_a?(Array)
      value.is_a?(String) ? varint(field << 3 | 2) + varint(value.bytesize) + value.b : varint(field << 3) + varint(value)
    end.join.b
  end

  # Counts samples of 5 ms, and packs nothing. "inner" is inlined into "outer", which calls a bare address.
  def foreign(*sample)
    strings = ["", "samples", "count", "cpu", "milliseconds", "outer", "inner"].flat_map { [6, _1] }
    write_file("foreign.pb", encode(*strings, 1, [1, 1, 2, 2], 11, [1, 3, 2, 4], 12, 5, 5, [1, 70, 2, 5], 5, [1, 80, 2, 6],
      4, [1, 9, 4, [1, 80], 4, [1, 70]], 4, [1, 8, 3, 0xbeef], 2, sample))
  end

  def test_another_writers_choices
    assert_equal({%w[outer inner 0xbeef] => 15_000}, collapsed(foreign(1, 8, 1, 9, 2, 3)))
  end

  def test_bad_files
    assert_refused(/unknown location/, "report", foreign(1, 7, 2, 3))
    assert_refused(/2 values for 1 types/, "report", foreign(1, 8, 2, 3, 2, 3))
    assert_refused(/negative/, "report", foreign(1, 8, 2, 2**64 - 3))
    assert_refused(/limit/, "report", foreign(1, 8, 2, 2**60))
    assert_refused(/limit of 16384/, "report", foreign(1, "\x08" * 100_000, 2, 3))
    assert_refused(/cut or damaged/, "report", write_file("cut.pb", File.binread(foreign(1, 8, 2, 3)).chop))
  end
end
