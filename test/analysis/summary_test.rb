# frozen_string_literal: true

require_relative "analysis_helper"

class SummaryTest < AnalysisTest
  WORK = [MAIN, "Shop#price shop.rb:12"].freeze
  PARSE = [*WORK, "Parser#parse #{GEMS}/parser-1.0/lib/parser.rb:7"].freeze

  def test_starvation_is_pointed_out
    record do
      run :main, 0.7, [MAIN]
      run :main, 9.3, [MAIN], activity: :starved, weight: 0, samples: 0
    end
    assert_match(/^93% of the busy time is spent waiting for a CPU/, summary)
  end

  def test_idle_time_inside_a_request_is_latency
    record do
      event :span, "web", name: "request", seconds: 6, count: 10, labels: {endpoint: "GET /slow"}
      block "web", 5.4, [MAIN, "Slow#show slow.rb:2", "Kernel#sleep"], count: 10, labels: {endpoint: "GET /slow"}
    end
    assert_match(%r{^1\. GET /slow: Slow#show sleeps for 100% of its time}, summary)
    assert_match(/ idle +other +WAITS.*\n +10( +600 ms){4} +- +540 ms +60\.0 ms +1\.0 /, summary)
    refute_includes summary, "mostly idle"
  end

  def test_a_template_is_one_method_in_all_processes
    {100 => "__1357283096034676_8840", 101 => "___99283096034123_120"}.each do |pid, serials|
      record(pid:) { run :main, 1, [MAIN, "_app_views_post_html_erb#{serials} post.html.erb:2"] }
    end
    assert_equal ["_app_views_post_html_erb", "<main>"], json["methods"].map { _1["function"] }
  end

  def test_a_note_on_a_rate_far_below_the_one_asked_for
    notes = [[2, 100], [2, 300], [0.2, 1]].map do |seconds, ticks|
      name = record("#{ticks}.rbsight") do
        order "property", "engine", "signals"
        order "property", "rate", 250
        order "usage", 0, 0, ticks, (seconds * 1e9).round
      end
      report_json(name)["notes"].join[/Samples came at \d+%/]
    end
    assert_equal ["Samples came at 20%", nil, nil], notes
  end

  def test_the_headline_losses_and_notes
    record(seconds: 4, finished: false) do
      run :main, 1.8, WORK
      collect :main, 0.2, WORK
      event :time, activity: :gc, at: 2, seconds: 1, frames: WORK # while the OS ran something else
      order "usage", 2_000_000_000, 4_000_000, 490, 2_000_000_000
      order "loss", "buffer full", 3
      order "note", "Waits are polled."
    end
    assert_equal "4.00 s, 1 process, 1 thread, CPU 50%, GC 10% of Ruby's, 500 samples, 3 lost\n", summary.lines.first
    assert_match(/^Note: Lost 3 samples: buffer full\.\nNote: .*process 100 has no end.*\nNote: Waits are polled\.\n\z/, summary)
    assert_equal [4, 500, 3, 245, 0.004], json.values_at("seconds", "samples", "lost_samples", "actual_rate", "overhead_cpu_seconds")
  end

  def test_similar_threads_share_a_row_and_idle_ones_come_last
    record do
      8.times { block "idle-#{_1}", 10, [*WORK, "Queue#pop"] }
      3.times { block "web-#{_1}", 10, [*WORK, "IO#read"] }
      run "web-3", 10, WORK
      thread :heavy, ractor: 2, ractor_name: "heavy"
      thread :other, ractor: 3
      run :heavy, 9, WORK
      run :other, 8, WORK
    end
    rows = summary[/^THREAD.*?\n(.*?)\n\n/m, 1].lines.map { _1.split(/  +/).first }
    assert_equal ["web-3", "Ractor heavy", "Ractor #3", "web-* x3", "idle-* x8"], rows
    assert_equal [nil, "heavy", "#3"], json["threads"].map { _1["ractor"] }.uniq
  end

  def test_a_row_for_each_process
    record(pid: 1, title: "/usr/bin/ruby /srv/app/master.rb --with-an-option-that-is-long") { block :main, 10, [MAIN, "Process.wait"] }
    record(pid: 2, title: "worker 1") do
      run :main, 9, WORK
      [[1, 90e6], [2, 50e6]].each { |at, bytes| event :counter, nil, at:, name: "rss_bytes", weight: bytes.to_i }
    end
    assert_match(/^PROCESS.*\nworker 1 +2 +9\.00 s +100% +90\.0 MB  Shop#price\nruby master\.rb --with-an-option-th\.\. +1 /, summary)
    assert_equal [9, 50e6, 90e6], json["processes"].first.values_at("cpu_seconds", "rss_bytes", "peak_rss_bytes")
  end

  def test_the_kernels_peak_counts_unless_the_window_starts_later
    record do
      run :main, 9, WORK
      event :counter, nil, at: 5, name: "rss_bytes", weight: 50_000
      event :counter, nil, at: 5, name: "peak_rss_bytes", weight: 90_000
    end
    assert_equal [90_000, 50_000], [json, json("--from", "2")].map { _1["processes"].first["peak_rss_bytes"] }
  end

  def test_the_application_leads_and_answers_for_what_it_calls
    record do
      run :main, 7, PARSE
      run :main, 1, [*WORK, "Array#each", "block in Shop#price shop.rb:13", "Shop#price shop.rb:11"]
      run :main, 2, [MAIN]
    end
    assert_match(/application.*\n +80\.0% +80\.0%  Shop#price  shop\.rb:12\n +20\.0% +100\.0%  <main>.*\n.*gems and Ruby\n +70\.0% +70\.0%  Parser#parse  parser\.rb:7  \(parser\)\n/, summary)
    assert_equal ["Shop#price", 8, 1, 8], json["methods"].first.values_at("function", "self", "leaf", "total")
  end

  def test_a_large_recording_fits_a_screen
    40.times do |pid|
      record(pid: pid + 1) { ("a".."z").each { run _1, 0.01, ["Shop##{_1}#{pid} shop.rb:1", "C##{_1}"] } }
    end
    assert_operator summary.lines.size, :<=, 45
  end

  def test_no_verdict_rests_on_time_without_stacks
    record { block :main, 10, [] }
    refute_includes summary, "Nothing stands out"
  end

  def test_fibers
    record do
      block :main, 10, [MAIN, "IO.select"]
      event :fiber_wait, seconds: 9.5, count: 50, frames: ["Checkout#fetch_rates checkout.rb:2", "Kernel#sleep", "Scheduler#kernel_sleep scheduler.rb:3", "Fiber.yield"]
      event :fiber_wait, seconds: 0.5, count: 50, frames: ["Checkout#load_cart checkout.rb:3", "Kernel#sleep", "Scheduler#kernel_sleep scheduler.rb:3", "Fiber.yield"]
    end
    assert_match(/^ +9\.50 s +50 +190 ms +95\.0%  Checkout#fetch_rates  checkout\.rb:2$/, summary)
    assert_equal ["Checkout#fetch_rates", 9.5, 50], json["fiber_waits"].first.values_at("function", "seconds", "count")
  end

  def test_many_light_samples_do_not_hide_that_most_of_an_estimate_rests_on_a_few
    record do
      event :allocation, name: "String", weight: 40_000, count: 1000, samples: 1000, frames: WORK
      event :allocation, at: 1, name: "String", weight: 40_000_000, count: 1_000_000, samples: 16, frames: WORK
    end
    assert_equal [1016, 0.5], json["allocations"]["sites"].first.values_at("samples", "margin")
    assert_match(/String in Shop#price .*±50%/, summary)
  end

  def test_memory_shows_the_margin_of_estimates_from_few_samples
    record do
      run :main, 1, WORK
      event :allocation, name: "String", weight: 9_000_000, count: 90, samples: 16, frames: WORK
      event :allocation, name: "Array", weight: 1_000_000, count: 25_000, samples: 2500, frames: [MAIN]
      event :heap, at: 9, name: "Hash", weight: 3000, count: 3, samples: 1000, frames: WORK
    end
    assert_match(/10\.0 MB in 25,090 objects\n +9\.00 MB +90\.0% +90  String in Shop#price  shop\.rb:12  ±50%\n.*Array in <main>  app\.rb:1\n/, summary)
    assert_match(/UNFREED.*\n +3\.00 kB .*Hash in Shop#price/, summary)
    assert_equal [9e6, 90, 0.5], json["allocations"]["sites"].first.values_at("bytes", "objects", "margin")
  end

  def test_the_cost_of_one_request
    record do
      4.times do |i|
        labels = {endpoint: "GET /posts", trace_id: i, span_id: i}
        run "web", 0.02, WORK, labels: labels
        await_gvl "web", 0.05, WORK, labels: labels
        block "web", 0.03, [*WORK, "IO#read"], count: 3, labels: labels
        event :span, "web", name: "request", seconds: 0.1, count: 1, labels: labels
        event :span, "web", name: "query", seconds: 0.03, count: 2, labels: labels
      end
    end
    assert_match(%r{^ +4( +100 ms){4} +20\.0 ms +50\.0 ms +30\.0 ms +30\.0 ms +2\.0  endpoint=GET /posts$}, summary)
    assert_equal [["endpoint", 4, 8, 12]], json["labels"].map { _1.values_at("key", "requests", "queries", "waits") }
  end

  def test_label_groups_are_bounded_and_lose_no_time
    record { 500.times { run :main, 0.01, WORK, labels: {user: _1} } }
    groups = json["labels"]
    assert_equal [51, nil], [groups.size, groups.last["value"]]
    assert_in_delta 5, groups.sum { _1["cpu_seconds"] }
    refute_includes summary, "user="
  end

  def test_the_path_in_an_internal_file_is_shortened
    record { run :main, 1, ["Kernel#require <internal:/usr/lib/ruby/3.4.0/kernel_require.rb>:85"] }
    assert_includes summary, "Kernel#require  kernel_require.rb:85\n"
  end

  {"malloc" => ["gc_pressure"], "newobj" => []}.each do |cause, kinds|
    define_method(:"test_findings_of_a_moderate_gc_that_#{cause}_drives") do
      record do
        run :main, 8.7, [MAIN, "Shop#list shop.rb:2"]
        2.times { collect :main, 0.65, [MAIN, "Shop#part#{_1} shop.rb:#{_1 + 2}2"] }
        event :span, name: "gc", seconds: 1.3, count: 1, attributes: {cycle: 1, kind: "major", phase: "mark", cause:}
      end
      assert_equal kinds, findings.map { _1["kind"] }
    end
  end

  def test_gc_runs_and_causes
    record do
      collect :main, 0.5, WORK
      [[1, "minor", "mark", 0.1], [1, "minor", "sweep", 0.1], [2, "major", "mark", 0.3]].each do |cycle, kind, phase, seconds|
        event :span, name: "gc", seconds:, count: 1, attributes: {cycle:, kind:, phase:, cause: (cycle == 1) ? "newobj" : "malloc"}
      end
    end
    assert_includes summary, "2 runs (1 major), 80% marking, longest pause 300 ms, mostly triggered by malloc"
    assert_equal({"newobj" => 0.2, "malloc" => 0.3}, json["gc"]["causes"])
  end

  def test_hostile_names_stay_text
    name = "<b>\"x\";\e]0;t\a\n\xFF%s%n".b
    record(title: name) do
      frames = ["#{name} x\e.rb:3".b]
      run name, 10, frames, labels: {name => name}
      await_gvl "#{name}!".b, 10, frames, by: name, by_frames: frames
      event :allocation, name: name, weight: 1, count: 1, frames: frames
      order "note", name
      order "loss", name, 1
    end
    record(pid: 2) { run :main, 1, [MAIN] }
    reports = [summary, summary("-f", "summary-by-line"), summary("--method", name), summary("--thread", "\e"), summary("-f", "json"), summary("-f", "markdown"),
      rbsight!("diff", record("b.rbsight") { run :main, 1, [MAIN] }, "a.rbsight").out]
    reports.each do |text|
      assert_predicate text, :valid_encoding?
      refute_match(/[^\n[:print:]]|^\\xFF/, text)
    end
    assert_equal "<b>\"x\";\e]0;t\a\n\\xFF%s%n", findings.first["culprit"]["function"]
  end

  def test_a_very_deep_stack
    record { run :main, 1, ["Tree#walk tree.rb:2", "Array#each", "block in Tree#walk tree.rb:3"] * 5000 }
    assert_equal [1, 1], json["methods"].first.values_at("self", "total")
    assert_equal 1, json("--method", "Tree#walk")["method"]["total"]
  end
end
