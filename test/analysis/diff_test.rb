# frozen_string_literal: true

require_relative "analysis_helper"

class DiffTest < AnalysisTest
  def profile(name, release, seconds)
    record(name) { seconds.each { |method, time| run :main, time, ["<main> /#{release}/app.rb:1", "#{method} /#{release}/shop.rb:3", "String#*"] } }
  end

  def setup
    profile "before", "v1", "Shop#slower" => 1, "Shop#faster" => 2, "Shop#noisy" => 0.4, "Shop#gone" => 0.6
    profile "after", "v2", "Shop#slower" => 3, "Shop#faster" => 1, "Shop#noisy" => 0.5, "Shop#new" => 0.5
  end

  def diff_json(*arguments) = JSON.parse(rbsight!("diff", *arguments, "-f", "json").out)

  def test_change_is_told_from_noise_across_releases
    diff = diff_json("before", "after")
    assert_equal [4, 5, 25], diff.values_at("before", "after", "change_percent")
    changed = diff["methods"].select { _1["significant"] }.to_h { _1.values_at("function", "change") }
    assert_equal [["Shop#slower", 2], ["Shop#faster", -1], ["Shop#gone", -0.6], ["Shop#new", 0.5], ["String#*", 1]], changed.to_a
    assert_in_delta 3 * 0.004 * Math.sqrt(100 + 125), diff["methods"].find { _1["function"] == "Shop#noisy" }["noise"]
  end

  def test_the_table
    text = rbsight!("diff", "before", "after").out
    assert_equal "CPU time: 4.00 s before, 5.00 s after (+25.0%)\n", text.lines.first
    assert_match(/APPLICATION\n +1\.00 s +3\.00 s +\+2\.00 s +\+200% .*Shop#slower/, text)
    assert_match(/WITHIN THE NOISE.*\n.*Shop#noisy/, text)
    assert_includes rbsight!("diff", "before", "before").out, "No method changed"
  end

  def test_sampling_alone_makes_few_changes
    random = Random.new(1)
    %w[one two].each do |name|
      counts = Array.new(20_000) { random.rand(100) }.tally
      profile name, "v1", counts.to_h { |method, samples| ["Shop#m#{method}", samples * 0.004] }
    end
    assert_operator diff_json("one", "two")["methods"].count { _1["significant"] }, :<=, 1
  end

  def test_waits_are_measured_so_a_stray_sample_adds_little_noise
    {"one" => 2, "two" => 3}.each do |name, seconds|
      record(name) do
        run :main, 0.004, ["Db#query db.rb:3"]
        block :main, seconds, ["Db#query db.rb:3"], count: 300
      end
    end
    change = diff_json("one", "two", "--metric", "wall")["methods"].first
    assert_equal ["Db#query", true], change.values_at("function", "significant")
    assert_in_delta 3 * 0.004 * Math.sqrt(2), change["noise"]
  end

  def test_the_flame_graph_has_both_sides
    rbsight!("diff", "before", "after", "-o", "diff.svg")
    svg = File.read(path("diff.svg"))
    %w[<svg Shop#gone Shop#new].each { assert_includes svg, _1 }
  end

  def test_the_gate
    assert_fails 3, /grew from 4\.00 s to 5\.00 s, by more than 24\.9%/, "diff", "before", "after", "--fail-above", "24.9"
    rbsight!("diff", "before", "after", "--fail-above", "25")
    rbsight!("diff", "after", "before", "--fail-above", "0")
  end

  def test_the_gate_does_not_pass_on_nothing
    assert_fails 1, /before has no allocated bytes\n.*--alloc/, "diff", "before", "after", "--metric", "alloc-bytes", "--fail-above", "5"
    assert_fails 1, /nothing .* matches/, "diff", "before", "after", "--thread", "typo", "--fail-above", "5"
    assert_fails 1, /has no CPU time/, "diff", "before", record("empty") {}, "--fail-above", "5"
  end

  def test_memory_totals_are_estimates
    {"few" => 1000, "more" => 1200}.each { |name, weight| record(name) { event :allocation, weight:, count: 10, samples: 10, frames: [MAIN] } }
    assert_includes rbsight!("diff", "few", "more", "--metric", "alloc-bytes").out, "(+20.0%, within the noise)"
  end

  def test_collapsed_files_of_other_tools
    write_file("a.folded", "main;parse 1000\nmain;render 1000\n")
    write_file("b.folded", "main;parse 2000\nmain;render 1010\n")
    assert_equal ["parse"], diff_json("a.folded", "b.folded")["methods"].select { _1["significant"] }.map { _1["function"] }
  end

  def test_wrong_usage
    assert_fails 2, /two profiles/, "diff", "before"
    assert_fails 2, /no format "pprof"/, "diff", "before", "after", "-o", "a.pb.gz"
    assert_fails 2, /--fail-above takes a number/, "diff", "before", "after", "--fail-above", "much"
  end
end
