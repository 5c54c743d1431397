# frozen_string_literal: true

require_relative "analysis_helper"

class TailTest < AnalysisTest
  SHOW = ["Puma::Server#run #{GEMS}/puma-6.0.0/server.rb:1", "Carts#show carts.rb:2"].freeze
  RENDER = [*SHOW, "Page#render page.rb:3"].freeze

  # Every request renders for about 20 ms, and one in fifty also does what the block says.
  def serve(**options, &extra)
    random = Random.new(1)
    record(seconds: 60, **options) do
      500.times do |number|
        thread = "web #{number % 3}"
        request(thread, "GET /cart") do |labels|
          run thread, random.rand(0.016..0.024), RENDER, labels: labels
          instance_exec(thread, labels.merge(part: "extra"), &extra) if number % 50 == 7
        end
        block thread, 0.05, [SHOW[0], "Thread::Queue#pop"]
      end
    end
  end

  def tail(*options) = json("--tail", *options)["tail"].first

  def causes(*options) = tail(*options)["methods"].map { _1.values_at("function", "role", "state") }

  def test_the_method_statement_and_state_of_the_slow_requests
    serve { |thread, labels| query thread, "SELECT * FROM rates", 0.25, [*SHOW, "Rates#refresh rates.rb:8"], times: 2, labels: labels }
    assert_equal [["Rates#refresh", "site", "io"]], causes
    # 10 of the 25 slowest requests have half a second more.
    [tail["methods"].first, tail["statements"].first, tail["states"]["io"]].each { assert_equal [0.2, 0], _1.values_at("slow_seconds", "median_seconds") }
    assert_equal [["SELECT * FROM rates", 0.8]], tail["statements"].map { _1.values_at("text", "slow_count") }
    assert_in_delta 0.02, tail["median_seconds"], 0.001
    assert_in_delta 0.222, tail["slow_seconds"], 0.002
    assert_match(/^GET .cart: the slowest 5% of 500 requests take 22\d ms.*\n.*METHOD\n +200 ms +200 ms +-  Rates#refresh  rates.rb:8  \(io\)$/, summary("--tail"))
    assert_includes summary("--tail", "-f", "markdown"), "0.8 runs against none, from Rates#refresh"
  end

  def test_a_cause_that_is_spread_over_callees_is_their_caller
    serve { |thread, labels| 30.times { run thread, 0.02, [*SHOW, "Cache#fetch cache.rb:2", "Index#rebuild index.rb:2", "Index#part_#{_1} index.rb:#{_1 + 10}"], labels: } }
    assert_equal [["Index#rebuild", "caller", "ruby"]], causes
  end

  def test_a_wait_for_the_gvl_is_put_on_its_holder_and_gc_on_no_method
    serve do |thread, labels|
      await_gvl thread, 0.3, RENDER, labels:, by: "export", by_frames: ["Export#run export.rb:2"]
      run thread, 0.2, RENDER, activity: :gc, labels: labels
    end
    assert_equal [["Export#run", "holder", "gvl"]], causes
    assert_equal [0.12, 0.08], tail["states"].values_at("gvl", "gc").map { _1["slow_seconds"] }
  end

  def test_a_few_stray_samples_are_no_cause
    record do
      40.times do |number|
        request("web", "GET /cart") do |labels|
          run "web", 0.02, RENDER, labels:, samples: 2
          run "web", 0.02, [*SHOW, "Clock#now clock.rb:2"], labels:, samples: 2 if number == 7
        end
      end
    end
    assert_empty causes
    assert_includes summary("--tail"), "noise of sampling"
  end

  def test_even_requests_have_no_tail_and_few_have_none_yet
    serve { nil }
    record(pid: 2) { 19.times { request("web", "GET /rare") { run "web", 0.1, RENDER, labels: _1 } } }
    assert_empty causes
    assert_match(/too little difference.*1 endpoint has fewer than 20 requests/m, summary("--tail"))
    assert_match(/No requests pass the filters/, summary("--tail", "--method", "Page#render"))
  end

  def test_a_polled_wait_that_runs_into_the_next_request_stays_with_its_own
    record do
      labels = {endpoint: "GET /cart"}
      event :span, seconds: 0.5, count: 1, name: "request", labels: labels
      event :time, at: 0.003, seconds: 0.5, activity: :blocked, frames: [*SHOW, "IO#read"], labels: labels
      19.times { event :span, at: 0.5 + _1 * 0.01, seconds: 0.01, count: 1, name: "request", labels: }
    end
    assert_equal [[0.5, 0]], tail["methods"].map { _1.values_at("slow_seconds", "median_seconds") }
  end

  def test_time_of_requests_that_overlap_on_a_thread_goes_by_their_labels
    record do
      40.times do |number|
        slow = number % 20 == 0
        {"GET /cart" => slow ? 0.2 : 0.02, "GET /up" => 0.21}.each do |endpoint, seconds|
          event :span, at: number * 0.25, seconds:, count: 1, name: "request", labels: {endpoint:}
        end
        event :time, at: number * 0.25, seconds: 0.18, activity: :holding, samples: 45, frames: RENDER, labels: {endpoint: "GET /cart"} if slow
      end
    end
    assert_equal [0.18], tail["methods"].map { _1["slow_seconds"] }
  end
end
