# frozen_string_literal: true

require_relative "analysis_helper"

class HeapGrowthTest < AnalysisTest
  # Each shape gives the megabytes alive at a second.
  def censuses(shapes, seconds: 20, samples_per_mb: 10, major_gcs: [], phases: %w[mark sweep], cause: "newobj", **options)
    record(seconds:, **options) do
      major_gcs.product(phases.each_with_index.to_a) do |at, (phase, step)|
        event :span, at: at + step * 0.01, name: "gc", seconds: 0.01, count: 1, attributes: {cycle: at, kind: "major", phase:, cause:}
      end
      (1..seconds).to_a.product(shapes.to_a) do |at, (method, shape)|
        mb = shape.call(at)
        next if mb.zero?

        event :heap, at:, name: "String", weight: (mb * 1e6).round, count: (mb * 250).round, samples: (mb * samples_per_mb).ceil,
          frames: [MAIN, "#{method} app.rb:12", "String#ljust"]
      end
    end
  end

  def rates = findings.to_h { [_1["culprit"]["function"], (_1["bytes_per_second"] / 1e6).round] }

  def test_only_what_keeps_rising
    censuses({
      "Audit.remember" => ->(t) { 8 * t },
      "Catalog.warm" => ->(t) { [t, 2].min * 150 },
      "Cache#store" => ->(t) { 10 * [t, 14].min },
      "Cache#approach" => ->(t) { 100 * (1 - Math.exp(-t / 5.0)) },
      "Job#parse" => ->(t) { 10 * (t % 7) },
      "Lazy.load" => ->(t) { (t > 17) ? 50 : 0 },
      "Batch#hold" => ->(t) { (t < 19) ? 10 * t : 0 },
      "Slow#drip" => ->(t) { t / 100.0 }
    })
    assert_equal({"Audit.remember" => 8}, rates)
    assert_includes summary, "1. The live heap grows by 8.00 MB/s from Audit.remember\n   160 MB in 40,000 objects, mostly String"
  end

  def test_leaks_in_steps_under_garbage_and_from_midway
    censuses({"Steps#add" => ->(t) { 9 * (t / 3) }, "Noisy#add" => ->(t) { 5 * t + 20 * (t % 2) }, "Late#add" => ->(t) { 7 * [t - 10, 0].max }}, seconds: 40)
    assert_equal [["Late#add", 7], ["Noisy#add", 5], ["Steps#add", 3]], rates.to_a
  end

  def test_workers_add_up_and_few_samples_show_their_margin
    [1, 2].each { censuses({"Audit.remember" => ->(t) { 2 * t }}, pid: _1, samples_per_mb: 0.2) }
    assert_equal({"Audit.remember" => 4}, rates)
    assert_includes findings.first["evidence"], "An estimate from 16 samples: ±50%"
  end

  def test_the_margin_is_wider_where_a_few_samples_stand_for_most
    censuses({"Audit.remember" => ->(t) { 9 * t }}, pid: 1, samples_per_mb: 0.05)
    censuses({"Audit.remember" => ->(t) { t }}, pid: 2, samples_per_mb: 50)
    assert_includes findings.first["evidence"], "An estimate from 1,009 samples: ±60%"
  end

  def test_garbage_since_the_last_major_gc_is_not_growth
    evicting = ->(t) { [t, 7].min + t / 10.0 + [t - 14, 0].max }
    censuses({"Cache#rotate" => evicting, "Audit.remember" => ->(t) { 2 * t }}, major_gcs: [13.5])
    assert_equal({"Audit.remember" => 2}, rates)
    assert_empty findings.first["evidence"].grep(/garbage/)
  end

  def test_young_garbage_in_the_last_census_is_not_growth
    garbage = ->(t) { (t == 7) ? 8 : 0 }
    censuses({"Cache#store" => ->(t) { [7 * t, 17].min + t / 4.0 + garbage.call(t) }, "Audit.remember" => ->(t) { 4 * t + garbage.call(t) }}, seconds: 7)
    assert_equal({"Audit.remember" => 4}, rates)
  end

  def test_little_growth_in_a_short_time_needs_a_major_gc
    censuses({"Cache#rotate" => ->(t) { 1.5 * t }, "Audit.remember" => ->(t) { 8 * t }}, seconds: 6)

    assert_equal({"Audit.remember" => 8}, rates)
  end

  def test_a_major_gc_that_is_still_marking_at_the_end_confirms_nothing
    censuses({"Cache#rotate" => ->(t) { 2 * t }}, seconds: 6, major_gcs: [5.9], phases: %w[mark mark])
    assert_empty findings
  end

  def test_one_that_has_begun_to_sweep_does
    censuses({"Audit.remember" => ->(t) { 2 * t }}, seconds: 6, major_gcs: [5.9])
    assert_equal({"Audit.remember" => 2}, rates)
  end

  def test_so_does_one_that_the_program_asked_for
    censuses({"Audit.remember" => ->(t) { 2 * t }}, seconds: 6, major_gcs: [5.9], phases: %w[mark], cause: "method")
    assert_equal({"Audit.remember" => 2}, rates)
  end

  def test_growth_that_no_major_gc_has_tested_says_so
    censuses({"Audit.remember" => ->(t) { 2 * t }}, major_gcs: [1.5])
    assert_equal 1, findings.first["evidence"].grep(/may be garbage/).size
  end

  def test_too_short_to_tell
    censuses({"Boot#load" => ->(t) { 50 * t }}, seconds: 3)
    assert_empty findings
  end
end
