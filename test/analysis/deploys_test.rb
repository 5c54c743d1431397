# frozen_string_literal: true

require_relative "analysis_helper"

# The same code in two processes or deploys is one, and other code is not.
class DeploysTest < AnalysisTest
  ROUTE = "block in <class:Web>"

  def own(*options) = json(*options)["methods"].select { _1["self"] > 0 }.to_h { _1.values_at("function", "self") }

  def changes = JSON.parse(rbsight!("diff", "before", "after", "-f", "json").out)["methods"]
    .select { _1["before"] + _1["after"] > 0 }.to_h { [_1["function"], _1.values_at("before", "after")] }

  def deploy(name, directory, start: 0, shift: 0, serial: "123456789_1000", gem: "1.0.0")
    record(name, directory:, at: Time.utc(2026) + start, pid: 100 + start) do
      run :main, 1, [MAIN, "Shop#price shop.rb:#{12 + shift}@#{11 + shift}"]
      run :main, 1, [MAIN, "Shop#price shop.rb:#{13 + shift}@#{11 + shift}", "block in Shop#price shop.rb:#{13 + shift}@#{13 + shift}"]
      run :main, 3, [MAIN, "_app_views_show_html_erb__#{serial} app/views/show.html.erb:2"]
      run :main, 4, ["#{ROUTE} web.rb:#{5 + shift}@#{5 + shift}"]
      run :main, 5, ["#{ROUTE} web.rb:#{9 + shift}@#{9 + shift}"]
      run :main, 6, [MAIN, "<top (required)> #{GEMS}/rack-#{gem}/lib/rack.rb:1"]
      run :main, 7, [MAIN, "<top (required)> config/boot.rb:1"]
    end
  end

  def once(shift)
    {"<main>" => 6, "Shop#price" => 2, "_app_views_show_html_erb" => 3, "#{ROUTE} [web.rb:#{5 + shift}]" => 4, "#{ROUTE} [web.rb:#{9 + shift}]" => 5,
     "<top (required)> [rack.rb]" => 6, "<top (required)> [config/boot.rb]" => 7}
  end

  LATER = {start: 100, shift: 3, serial: "_987654321_2020", gem: "1.1.0"}.freeze

  def test_two_deploys_in_one_report
    [%w[/srv/releases/20260101 /srv/releases/20260202], %w[/app /app]].each do |old, new|
      FileUtils.rm_f(path("a.rbsight"))
      deploy "a.rbsight", old
      deploy "a.rbsight", new, **LATER
      assert_equal once(3).transform_values { _1 * 2 }, own
      assert_equal 7, collapsed("a.rbsight").size
      method = json("--method", "price")["method"]
      assert_equal ["#{new}/shop.rb", 14], method.values_at("file", "line")
      assert_equal [[15, 2], [16, 2]], method["lines"].map { _1.values_at("line", "total") }
      frames = JSON.parse(rbsight!("report", "a.rbsight", "-f", "speedscope").out).dig("shared", "frames").map { _1["name"] }
      assert_equal frames.uniq, frames
    end
  end

  def test_two_deploys_in_a_diff
    [%w[/srv/blue /srv/green], %w[/app /app]].product([3, 4]).each do |(old, new), shift|
      FileUtils.rm_f([path("before"), path("after")])
      deploy "before", old
      deploy "after", new, **LATER, shift: shift
      assert_equal once(shift).transform_values { [_1, _1] }, changes
      refute_match(/-100|new\)/, rbsight!("diff", "before", "after", "-f", "flamegraph").out.scan(%r{<title>.*?</title>}).join)
    end
  end

  def test_two_applications_stay_apart
    %w[shop blog].each_with_index { |name, i| record(directory: "/srv/#{name}", pid: i + 1) { run :main, i + 1, ["Job#perform job.rb:12"] } }
    assert_equal({"Job#perform [shop/job.rb]" => 1, "Job#perform [blog/job.rb]" => 2}, own)
  end

  def test_forks_that_run_different_blocks_and_files
    [1, 2].each do |i|
      record(pid: i) do
        run :main, i, ["#{ROUTE} web.rb:#{i}@#{i}"]
        run :main, i, ["<top (required)> v#{i}/api.rb:1"]
      end
    end
    assert_equal({"#{ROUTE} [web.rb:1]" => 1, "#{ROUTE} [web.rb:2]" => 2, "<top (required)> [v1/api.rb]" => 1, "<top (required)> [v2/api.rb]" => 2}, own)
  end

  def test_a_diff_follows_a_script_and_a_method_that_have_moved
    record("before") { run :main, 1, ["<main> old.rb:1", "Shop#price old.rb:12", "Tax#rate a.rb:12"] }
    record("after") { run :main, 2, ["<main> new.rb:1", "Shop#price new.rb:32", "Tax#rate b.rb:52"] }
    assert_equal({"Tax#rate" => [1, 2]}, changes)
    refute_match(/\[\w+\.rb/, rbsight!("diff", "before", "after", "-f", "flamegraph").out)
  end

  # Each block's time is its number, so a wrong pair shows as a change. Some blocks go unsampled on each side.
  def test_blocks_are_followed_through_random_edits
    random = Random.new(14)
    20.times do
      FileUtils.rm_f([path("before"), path("after")])
      line = 0
      old_lines = Array.new(40) { line += random.rand(3..12) }
      edits = Array.new(random.rand(0..3)) { [random.rand(40), random.rand(1..20)] }
      new_lines = old_lines.each_with_index.map { |at, i| at + edits.sum { |from, added| (i >= from) ? added : 0 } }
      sampled = {"before" => old_lines, "after" => new_lines}.map do |name, lines|
        kept = (0...40).reject { random.rand < 0.1 }
        record(name) { kept.each { run :main, _1 + 1, ["#{ROUTE} web.rb:#{lines[_1]}@#{lines[_1]}", "Model#{("A".."ZZ").to_a[_1]}#load"] } }
        kept
      end
      paired = changes.select { |name, sides| name.start_with?(ROUTE) && sides.all?(&:positive?) }.values
      assert_equal sampled.reduce(:&).map { [_1 + 1, _1 + 1] }, paired.sort, edits.inspect
    end
  end

  def test_a_gem_as_the_application
    record do
      cop = "Lint::Cop#check #{GEMS}/lint-2.0.0/lib/lint/cop.rb:12"
      run :main, 1, ["<main> /usr/local/bin/lint:25", cop, "Parser#parse #{GEMS}/parser-3.0.0/lib/parser/lint/base.rb:7"]
    end
    ours = ->(*globs) { json(*globs.flat_map { ["--app", _1] })["methods"].select { _1["owner"] == "application" }.map { _1["function"] } }
    assert_empty ours.call
    ["lint", "li*", "#{GEMS}/lint-2.0.0/", "lib/lint/*.rb"].each { assert_equal ["Lint::Cop#check"], ours.call(_1), _1 }
    assert_equal ["Parser#parse", "Lint::Cop#check"], ours.call("lint", "parser")
    assert_equal 1, own("--app", "lint").fetch("Lint::Cop#check")
    assert_includes summary("--app", "lnit"), 'No sampled gem or file matches --app "lnit".'
  end
end
