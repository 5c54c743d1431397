# frozen_string_literal: true

require_relative "analysis_helper"

class HoldersReportTest < AnalysisTest
  SECONDS = 20
  # A method makes `rate` MB a second. The block says how much of what was born in a second is held at the end. The
  # rest has been freed at once, or else awaits a major GC.
  Source = Struct.new(:name, :path, :kept, :freed)

  def source(name, path, freed: false, &kept) = Source.new(name, path, kept || proc { 1 }, freed)

  def walked(*sources, at: SECONDS, **options)
    record(seconds: SECONDS, **options) do
      sources.each do |source|
        frames = [MAIN, "#{source.name} app.rb:12"]
        alive = (1..SECONDS).map { |second| source.freed ? (1..second).sum { source.kept.call(_1 + SECONDS - second) } : second }
        alive.each.with_index(1) { |mb, second| event :heap, at: second, name: "String", weight: (mb * 1e6).round, count: 10, samples: 10, frames: }
        (1..at).each do |second|
          kept = source.kept.call(second)
          {source.path => kept, [] => source.freed ? 0 : 1 - kept}.each do |path, mb|
            next if mb.zero?

            event :held, nil, at:, longest: at - second + 0.5, name: "String", weight: (mb * 1e6).round, count: 10, samples: 10, frames:,
              by_frames: path
          end
        end
      end
      sizes = Hash.new(0)
      sources.each { |source| sizes[source.path] += (1..at).sum(&source.kept) * 1e6 }
      sizes.keys.flat_map { |path| (1..path.size).map { path.first(_1) } }.uniq.each do |path|
        event :holder, nil, at:, frames: path, weight: sizes[path].round, count: 1, repeats: path.include?("[…]") ? 1000 : 1, longest: 1
      end
    end
  end

  def growths = findings.map { [_1["held_by"], _1["culprit"]["function"], (_1["bytes_per_second"] / 1e6).then { |mb| mb.round((mb < 0.5) ? 1 : 0) }] }

  def test_sites_with_one_holder_are_one_finding
    entries = %w[Tracing ::SPANS […]]
    walked(source("Tracing.record", entries), *%w[Parser#head Parser#body].map { source(_1, [*entries, ":subject"]) },
      source("Editor#watch", ["Bus", "@listeners", "[…]", "a closure at editor.rb:20 app.rb:1"]))
    assert_equal [["Tracing::SPANS[…] → :subject", "Tracing.record", 3.0], ["Bus @listeners → a closure at editor.rb:20", "Editor#watch", 1.0]], growths
    assert_equal [60_000_000, 20_000_000], json["holders"].map { _1["bytes"] }
    assert_includes summary, "MB/s, held by Tracing::SPANS[…] → :subject\n   It holds 60.0 MB in"
    assert_match(/60.0 MB +3  Tracing::SPANS\[…\] → :subject  from /, summary("--show", "holders"))
  end

  def test_a_bounded_cache_is_no_leak_however_late_its_garbage_is_freed
    caches = [2, 8, 14].product([true, false]).map do |tenure, freed|
      source("Cache#{tenure}#{freed}#store", ["Cache#{tenure}#{freed}", "@entries", "[…]"], freed:) { (_1 > SECONDS - tenure) ? 1 : 0 }
    end
    walked(*caches, source("Random#store", %w[Random @entries […]]) { Math.exp((_1 - SECONDS) / 6.0) },
      source("First#store", %w[First @entries […]]) { (_1 < 8) ? 1 : 0 }, source("Garbage#make", %w[None @entries […]]) { 0 })
    assert_empty findings
  end

  def test_a_ring_is_no_leak_beside_what_its_method_made_at_the_start
    walked(source("Object#make", %w[Object ::RING […]]) { (_1 > 15) ? 1 : 0 },
      source("Object#make", %w[Object ::PRELOAD […]], freed: true) { (_1 == 1) ? 40 : 0 })
    assert_empty findings
  end

  def test_a_leak_among_the_garbage_of_its_own_method
    walked(source("Page#render", %w[Object ::PAGES […]]) { 0.3 })
    assert_equal [["PAGES[…]", "Page#render", 0.3]], growths
  end

  def test_workers_add_up_and_an_earlier_walk_says_when_it_was
    [1, 2].each { walked(source("Audit.remember", %w[Audit ::RECENT […]]), pid: _1, at: 14) }
    assert_equal [["Audit::RECENT[…]", "Audit.remember", 2.0]], growths
    assert_includes findings.first["evidence"].first, "At 14.0 s it held 28.0 MB"
    assert_equal [[28_000_000, 2]], json["holders"].map { _1.values_at("bytes", "processes") }
  end
end
