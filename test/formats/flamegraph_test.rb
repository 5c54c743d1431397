# frozen_string_literal: true

require_relative "formats_helper"

class FlamegraphTest < FormatsTest
  def xpath(file, query) = capture!(tool("xmllint"), "--nonet", "--xpath", query, file).out.chomp

  def frame(name) = "//*[@data-name='#{name}']"

  def test_the_picture_without_its_script
    file = export("flamegraph")
    assert_equal "Report#render (550 ms, 55.0%)\n/app/shop.rb:20", xpath(file, "string(#{frame("Report#render")}/*[1])")
    whole, part = %w[all <main>].map { Float(xpath(file, "string(#{frame(_1)}/*[2]/@width)")) }
    assert_in_delta 0.8, part / whole, 0.001
    assert_match(/\A\x89PNG/n, capture!(tool("rsvg-convert"), file).out.b)
  end

  def test_narrow_frames_are_left_out
    file = export("flamegraph", "--flame-min-width", "18")
    assert_equal %w[all &lt;main&gt; Report#render Api#query], File.read(file, encoding: "UTF-8").scan(/data-name="(.*?)"/).flatten
  end

  def test_a_difference_is_red_for_more_and_blue_for_less
    before = write_file("before.txt", "m;gone 100\nm;same 100\nm;slower 100\n")
    rbsight!("diff", before, write_file("after.txt", "m;same 100\nm;slower 400\n"), "-o", "diff.svg")
    redness = %w[gone same slower].map do |name|
      red, _, blue = xpath("diff.svg", "string(#{frame(name)}/*[2]/@fill)").scan(/\h\h/).map(&:hex)
      (red - blue).fdiv(200).round
    end
    assert_equal [-1, 0, 1], redness
    assert_includes xpath("diff.svg", "string(#{frame("slower")}/*[1])"), "+300.0%"
  end

  def test_zoom_and_search_in_chromium
    seen = browse("flamegraph", export("flamegraph"), "3", "TREE")
    assert_in_delta 550, seen["whole"].to_h["Report#render"], 1
    assert_equal %w[all <main> Report#render Zlib.deflate deflate page_fault], seen["zoomed"].map(&:first)
    assert_in_delta 1000, seen["zoomed"].to_h["Report#render"], 1
    assert_includes seen["details"], "Report#render (550 ms"
    assert_equal "15.0% match", seen["matched"]
    assert_equal seen["whole"], seen["reset"]
    assert_empty seen["troubles"]
  end
end
