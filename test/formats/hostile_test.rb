# frozen_string_literal: true

require_relative "formats_helper"

# One name is a method, a file, a library, a thread, a title, a label, a class, a span and a counter.
class HostileTest < FormatsTest
  NAME = "(1) ]]></script><img src=x onerror=alert(1)>&\"'\\;\nfn=x\r\e[2J\u202E\xFF\xC0é 7"
  AS_UTF8 = "(1) ]]></script><img src=x onerror=alert(1)>&\"'\\;\nfn=x\r\e[2J\u202E\\xFF\\xC0é 7"
  PRINTABLE = "(1) ]]></script><img src=x onerror=alert(1)>&\"'\\;\\nfn=x\\x0D\\x1B[2J\\u202E\\xFF\\xC0é 7"

  def setup = (@recording = sample_recording("hostile", NAME))

  def hostile(format, *options) = export(format, *options, from: @recording)

  def test_text_formats_are_utf8_without_control_characters
    %w[summary summary-by-line json flamegraph collapsed firefox speedscope callgrind].each do |format|
      text = File.read(hostile(format, "--lines"), encoding: "UTF-8")
      assert_predicate text, :valid_encoding?, format
      refute_match(/[\x00-\x09\x0b-\x1f\u202E]|^fn=x/, text, format)
    end
  end

  def test_collapsed
    name = PRINTABLE.sub(";") { "\\x3B" }
    assert_equal({["<main>", name] => 500_000, ["<main>", name, "f"] => 100_000}, collapsed(@recording))
    assert_equal collapsed(@recording), collapsed(hostile("collapsed"))
  end

  def test_json_formats
    frames = export_json("speedscope", from: @recording)["shared"]["frames"]
    assert_includes frames, {"name" => AS_UTF8, "file" => AS_UTF8, "line" => 10}
    thread = export_json("firefox", from: @recording)["threads"].last
    assert_equal [AS_UTF8] * 2, [thread["name"], thread["stringArray"][thread["funcTable"]["name"][1]]]
  end

  def test_pprof
    assert_includes go_pprof("-raw", hostile("pprof")), "#{AS_UTF8} #{AS_UTF8}:12"
  end

  def test_otlp
    assert_includes otlp(hostile("otlp")).one(:dictionary)[:string_table], AS_UTF8
  end

  def test_perfetto
    packets = perfetto(hostile("perfetto"))
    assert_includes packets.map { _1.one(:track_descriptor, :thread, :thread_name) }, AS_UTF8
    assert_includes packets.flat_map { _1[:interned_data] }.flat_map { _1[:function_names] }.map { _1.one(:str) }, AS_UTF8
  end

  def test_callgrind
    result = capture!(tool("callgrind_annotate"), "--auto=no", hostile("callgrind"))
    assert_empty result.err
    assert_match(/500,000 .* #{Regexp.escape("#{PRINTABLE}:#{PRINTABLE}")}$/, result.out)
  end

  def test_flamegraph
    file = hostile("flamegraph")
    capture!(tool("xmllint"), "--nonet", "--noout", file)
    seen = browse("flamegraph", file, "2", "(1) ]]></script>")
    assert_equal ["all", "<main>", PRINTABLE, "f"], seen["zoomed"].map(&:first)
    assert_equal "100.0% match", seen["matched"]
    assert_empty seen["troubles"]
  end

  def test_a_bad_line_is_quoted_harmlessly
    result = rbsight("report", write_file("in.txt", "a 1\n\e[2J\xFF\n"))
    assert_includes result.err, 'line 2 is not a stack and a count: "\x1B[2J\xFF"'
  end
end
