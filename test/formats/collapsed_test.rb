# frozen_string_literal: true

require_relative "formats_helper"

class CollapsedTest < FormatsTest
  CLEAN = "main;größe 😀;block in A#b 30\nmain;sleep 12\n#<Class:A>#c 1\n"
  STACKS = {["main", "größe 😀", "block in A#b"] => 30, %w[main sleep] => 12, %w[#<Class:A>#c] => 1}.freeze

  def read(text, *options) = collapsed(write_file("in.txt", text), *options)

  def test_stacks_are_bare_names_from_the_root_in_microseconds
    assert_equal cpu_stacks(1000), collapsed(sample_recording)
  end

  def test_every_metric
    recording = sample_recording
    TOTALS.each do |metric, total|
      assert_equal total / (time?(metric) ? 1000 : 1), collapsed(recording, "--metric", metric).values.sum, metric
    end
    assert_equal [%w[<main> Report#render]], collapsed(recording, "--metric", "gvl-caused").keys
  end

  def test_lines_are_written_and_read_back
    stacks = collapsed(sample_recording, "--lines", "--metric", "wall")
    assert_equal 300_000, stacks[["<main> (/app/shop.rb:11)", "Kernel#sleep"]]
    file = export("collapsed", "--lines", "--metric", "wall")
    assert_equal stacks, collapsed(file, "--lines")
    assert_equal collapsed(sample_recording, "--metric", "wall"), collapsed(file)
  end

  def test_files_as_people_save_them
    {
      clean: CLEAN,
      crlf: CLEAN.gsub("\n", "\r\n"),
      cr: CLEAN.tr("\n", "\r"),
      bom: "\uFEFF#{CLEAN}",
      joined_boms: CLEAN.gsub(/^/, "\uFEFF"),
      blank_lines: "\n \n#{CLEAN.gsub("\n", "\n\r\n")}\t\n",
      trailing_spaces: CLEAN.gsub("\n", " \t\u00A0\n"),
      indented: CLEAN.gsub(/^/, "  "),
      no_last_newline: CLEAN.chomp,
      tabs: CLEAN.gsub(/ (\d+)$/, "\t\\1"),
      aligned: CLEAN.gsub(/ (\d+)$/, "     \\1"),
      decimals: CLEAN.gsub(/(\d+)$/, "\\1.00"),
      comments: "# mode: 3\n#\n#{CLEAN}",
      repeated: CLEAN.sub("sleep 12", "sleep 5.5\nmain;sleep 6.5\nmain;never 0"),
      utf16le: "\uFEFF#{CLEAN}".encode("UTF-16LE"),
      utf16be: "\uFEFF#{CLEAN}".encode("UTF-16BE"),
      gzip: Zlib.gzip(CLEAN)
    }.each { |form, text| assert_equal STACKS, read(text), form }
    assert_equal CLEAN.lines.sort, rbsight!("report", "/dev/stdin", "-f", "collapsed", stdin: CLEAN).out.lines.sort
  end

  def test_frames_as_rbspy_spells_them
    text = "<main> - /a - b/x.rb:3;sleep [c function] - (unknown);a - b 7\n"
    assert_equal({["<main> (/a - b/x.rb:3)", "sleep", "a - b"] => 7}, read(text, "--lines"))
  end

  def test_a_sample_without_frames_as_py_spy_writes_it
    text = " 9\n<module> (w.py:5);f (w.py:4) 98\n"
    [text, text.lines.reverse.join].each { assert_equal({["(unsampled)"] => 9, %w[<module> f] => 98}, read(_1)) }
  end

  # As rperf writes it, in nanoseconds.
  RPERF = "<main>;Object#f 21406349\n<main>;Object#f;Time.now 248059868\n"

  def test_a_count_of_unknown_unit_is_never_a_time
    file = write_file("in.txt", RPERF)
    assert_equal ["samples", "count", 269_466_217, 269_466_217, 0, 0], report_json(file).values_at("metric", "unit", "total", "samples", "seconds", "cpu_seconds")
    [file, export("pprof", from: file)].product(%w[summary summary-by-line flamegraph]) do |input, format|
      text = rbsight!("report", input, "-f", format).out
      assert_includes text, "269,466,217"
      refute_match(/\d [mun]?s\b|CPU/, text)
    end
    assert_equal ["none"], JSON.parse(File.read(export("speedscope", from: file)))["profiles"].map { _1["unit"] }
  end

  def test_such_counts_are_not_added_to_times_or_compared_with_them
    file = write_file("in.txt", RPERF)
    recording = sample_recording
    assert_equal collapsed(recording), collapsed(recording, file)
    assert_equal collapsed(file), collapsed(recording, file, "--metric", "samples")
    assert_refused(/no known unit/, "diff", file, recording)
    assert_match(/samples grew from 1 to 269,466,217/, rbsight("diff", write_file("one.txt", "a 1\n"), file, "--fail-above", "5").err)
  end

  def test_a_file_may_name_its_unit
    {"ns" => 1e-9, "us" => 1e-6, "milliseconds" => 1e-3, "s" => 1}.each do |unit, seconds|
      assert_in_epsilon 2500.0 * seconds, report_json(write_file("in.txt", "# unit: #{unit}\na 2000\nb 499.0\nb 1\n"))["cpu_seconds"], 1e-9
    end
    assert_equal({%w[a] => 1500}, read("# unit: ms\na 1.5\n"))
    assert_refused(/line 1: the unit must be/, "report", write_file("in.txt", "# unit: days\na 1\n"))
    assert_refused(/line 2: .*limit/, "report", write_file("in.txt", "# unit: s\na #{10**10}\n"))
  end

  def test_a_bad_line_is_named_by_number
    ["main;work", "main;work -3", "main;work 1,234", "main;work 1e3", "main;work 3ms", "42"].each do |line|
      file = write_file("in.txt", "a 1\r\n\r\n#{line}\r\nb 2\r\n")
      assert_refused(/in\.txt: line 3 .*#{Regexp.escape(line)}/, "report", file)
    end
    assert_refused(/line 1 /, "report", write_file("in.txt", "stack count\na 1\n"))
  end

  def test_limits
    assert_equal [16_384], read("#{"f;" * 16_383}f 1\n").keys.map(&:size)
    assert_refused(/line 2 .*limit of 16384/, "report", write_file("in.txt", "a 1\n#{"f;" * 1_000_000}f 1\n"))
    assert_refused(/line 1: .*limit/, "report", write_file("in.txt", "a #{2**64 + 5}\n"))
    assert_refused(/line 2: .*limit/, "report", write_file("in.txt", "a #{3 * 10**15}\n" * 2))
  end

  def test_the_deepest_stack_goes_into_every_format
    deep = write_file("in.txt", "#{Array.new(16_384) { "f#{_1}" }.join(";")} 1000\n")
    EXPORTS.each do |format|
      contents = File.binread(export(format, from: deep))
      assert_includes (format == "pprof") ? Zlib.gunzip(contents) : contents, "f16383", format
    end
  end
end
