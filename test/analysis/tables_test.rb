# frozen_string_literal: true

require_relative "analysis_helper"

# --show, --top and Markdown.
class TablesTest < AnalysisTest
  def record_many(count, name: "Work")
    record do
      count.times do |i|
        frames = [MAIN, "#{name}#step_#{i} work.rb:#{i + 1}"]
        labels = {endpoint: "GET /#{i}"}
        run :main, 0.0001 * (i + 1), frames, labels: labels
        block :main, 0.000001 * (i + 1), [*frames, "IO#read"], labels: labels
        event :span, name: "request", seconds: 0.001 * (i + 1), count: 1, labels: labels
        event :allocation, name: "String", weight: 40 * (i + 1), count: i + 1, samples: 1, frames: frames
      end
    end
  end

  def rows(text) = text.scan(%r{(?:Work#step_|GET /)(\d+)}).flatten.map(&:to_i)

  def test_show_prints_one_table_whole_and_top_cuts_it
    record_many(150)
    %w[methods waits memory requests].each do |table|
      assert_equal 149.downto(0).to_a, rows(summary("--show", table)), table
      assert_equal [149, 148], rows(summary("--show", table, "--top", "2")), table
      assert_equal 149.downto(0).to_a, rows(summary("--show", table, "-f", "markdown")), table
    end
    assert_operator rows(summary).size, :<, 30
  end

  def test_top_applies_to_each_table_of_the_summary_and_of_the_json
    record_many(150)
    assert_equal 4, rows(summary("--top", "20")).count(130)
    refute_includes rows(summary("--top", "20")), 129
    assert_equal [100, 150, 3], [[], %w[--show waits], %w[--top 3]].map { json(*_1)["waits"].size }
  end

  def test_an_empty_table_says_why_and_a_wrong_option_is_refused
    record { run :main, 1, [MAIN] }
    %w[summary markdown].each { assert_includes summary("--show", "memory", "-f", _1), "--alloc" }
    assert_fails 2, /unknown table "sql".*requests/m, "report", "a.rbsight", "--show", "sql"
    assert_fails 2, /--top/, "report", "a.rbsight", "--top", "0"
    assert_fails 2, /flamegraph has no tables/, "report", "a.rbsight", "--top", "3", "-o", "a.svg"
  end

  # By GitHub's own parser.
  def html(*options)
    rbsight!("report", "a.rbsight", "-o", "a.md", *options)
    capture!("cmark-gfm", "--unsafe", *%w[table autolink strikethrough].flat_map { ["-e", _1] }, "a.md").out
  end

  def test_markdown_keeps_the_targets_text_inside_code
    name = "EVIL ``` <img src=x> [a](http://EVIL.test) @EVIL |\n```\n# EVIL `"
    record(title: name) do
      frames = ["#{name} x.rb:3"]
      run name, 10, frames, labels: {name => name}
      await_gvl "#{name}!", 10, frames, by: name, by_frames: frames
      order "note", name
    end
    [[], ["--method", name], %w[--show methods]].each do |options|
      page = html(*options)
      assert_includes page, "EVIL ``` &lt;img src=x&gt;"
      refute_match(/EVIL|<img|<a /, page.gsub(%r{<code[^>]*>[^<]*</code>}, ""))
    end
    assert_match %r{<h3>1\. gvl_contention</h3>.*<li>Try: .*<h3>Threads</h3>.*<h3>Methods</h3>}m, html
  end

  def test_markdown_fits_in_a_comment
    record_many(2000, name: "#{"`" * 70}Work")
    [%w[--show methods], %w[--top 5000]].each do |options|
      assert_match(/more lines did not fit/, html(*options))
      assert_includes 30_000..60_000, File.size(path("a.md"))
    end
    assert_equal %w[Requests Threads Waits Methods Memory], html("--top", "5000").scan(%r{<h3>([A-Z]\w+)</h3>}).flatten - ["Notes"]
  end
end
