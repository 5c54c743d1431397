# frozen_string_literal: true

require_relative "analysis_helper"

# What a share is a share of, and that the parts make the whole.
class SharesTest < AnalysisTest
  WORK = [MAIN, "Shop#price shop.rb:12"].freeze
  REAPER = ["block in Reaper#run #{GEMS}/pool-1.0/lib/reaper.rb:5", "Kernel#sleep"].freeze

  def shares(*options) = summary("--metric", "wall", *options).scan(/^ *([\d.]+)% +[\d.]+%  (\S+)/).to_h { |share, name| [name, share.to_f] }

  def test_idle_threads_do_not_dilute_shares_of_wall_time
    record do
      run :main, 6, WORK
      block :main, 4, [MAIN, "Shop#back_off shop.rb:22", "Kernel#sleep"]
      block "reaper", 10, REAPER
      block "ticker", 10, ["Ticker#run ticker.rb:3", "Kernel#sleep"]
      block "worker", 8, ["Worker#run worker.rb:3", "Thread::Queue#pop"]
      run "worker", 2, WORK
    end
    assert_equal [66.7, 33.3], shares.values_at("Shop#price", "Shop#back_off")
    assert_includes summary("--metric", "wall"), "wall time (12.0 s, without 28.0 s idle)"
    assert_includes summary("--metric", "wall", "--method", "price"), "8.00 s, 66.7% of busy wall time"
    assert_equal 40, json("--metric", "wall")["total"]
    assert_equal 100, shares("--thread", "ticker").fetch("Ticker#run")
    assert_equal 31.3, shares("--state", "idle").fetch("Ticker#run")
  end

  def test_a_requests_waits_are_never_left_out
    record do
      block "web", 1, [*WORK, "Thread::Queue#pop"], labels: {endpoint: "GET /"}
      block "reaper", 10, REAPER
    end
    assert_equal 100, shares.fetch("Shop#price")
  end

  def test_gc_has_one_basis_on_a_crowded_machine
    record do
      event :time, seconds: 4, activity: :holding, weight: 1_500_000_000, frames: WORK
      event :time, at: 4, seconds: 4, activity: :gc, weight: 1_000_000_000, frames: WORK
      event :span, at: 4, seconds: 4, count: 1, name: "gc", attributes: {phase: "mark", cycle: 1}
    end
    assert_equal %w[40% 40%], summary.scan(/GC (?:took )?(\d+%)/).flatten
    assert_equal ["1.00 s"] * 2, summary.scan(/(?:GC took.*?|GC): ([\d.]+ s)/).flatten
  end

  def test_the_columns_of_a_request_add_up
    record do
      labels = {endpoint: "GET /"}
      event :span, seconds: 1, count: 1, name: "request", labels: labels
      event :time, seconds: 0.6, activity: :holding, weight: 300_000_000, frames: WORK, labels: labels
      event :time, at: 0.6, seconds: 0.1, activity: :starved, frames: WORK, labels: labels
      event :time, at: 0.7, seconds: 0.3, activity: :blocked, frames: [*WORK, "IO#read"], labels: labels
    end
    assert_match(/ WALL +CPU +starved +io +other .*\n.* 1.00 s +300 ms +100 ms +300 ms +300 ms /, summary)
    refute_includes summary("--show", "requests"), "other"
  end

  def test_a_thread_has_no_more_wall_time_than_the_window
    record do
      order "property", "engine", "signals"
      run :main, 10, WORK
      event :time, at: 2, seconds: 0.5, activity: :blocked, frames: [*WORK, "IO#read"]
    end
    [[], %w[--from 2 --to 3], %w[--from 1], %w[--to 2.25]].each do |window|
      report = json("--metric", "wall", *window)
      assert_in_delta report["seconds"], report["threads"].first["states"].values.sum, 1e-6, window
      assert_operator report["total"], :<=, report["seconds"], window
    end
  end

  def test_one_large_object_widens_the_margin
    record do
      event :allocation, count: 999, samples: 999, weight: 40_000, name: "String", frames: WORK
      event :allocation, count: 1, samples: 1, weight: 40_000, name: "String", frames: WORK
    end
    assert_equal 1, json["allocations"]["sites"].first["margin"]
    assert_match(/100.0%  Shop#price .*±100%/, summary("--metric", "alloc-bytes"))
    refute_match(/100.0%  Shop#price .*±/, summary("--metric", "alloc-objects"))
  end

  def test_loading_an_extension_is_not_the_application
    record { run :main, 1, [MAIN, "Kernel#require", "#{GEMS}/pg-1.5.0/lib/pg_ext.so pg_ext.so:0"] }
    assert_equal [["application", nil], %w[gem pg]], json["methods"].first(2).map { _1.values_at("owner", "gem") }
  end
end
