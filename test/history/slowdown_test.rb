# frozen_string_literal: true

require "shellwords"
require_relative "history_helper"

class SlowdownTest < HistoryTest
  COSTS = {"GET /list" => {"Shop#list" => 0.03, "Db#fetch" => 0.02}, "POST /pay" => {"Shop#sum" => 0.04, "Shop#tax > Rate#find" => 0.01, "Db#fetch" => 0.02}}.freeze

  # From the sixth minute on there are more requests, of another mix, and they wait for the GVL. The block may change a
  # request's costs.
  def serve(minutes: 10, seed: 1)
    random = Random.new(seed)
    minutes.times do |minute|
      mix = (minute < 5) ? {"GET /list" => 60, "POST /pay" => 15} : {"GET /list" => 50, "POST /pay" => 70}
      requests = mix.flat_map { |endpoint, count| [endpoint] * count }.shuffle(random:).map do |endpoint|
        costs = COSTS[endpoint].merge((minute < 5) ? {} : {"gvl" => 0.1})
        costs = yield(endpoint, costs, minute, random) if block_given?
        [endpoint, costs.transform_values { _1 * (0.5 + random.rand) }]
      end
      served NOON + minute * 60, requests
    end
  end

  def slowdowns(*options) = spool_json(*options)["findings"].select { _1["kind"] == "slowdown" }

  def assert_slowdown(endpoint, time, function, found = slowdowns)
    assert_equal [[endpoint, function]], found.map { [_1["endpoint"], _1.dig("culprit", "function")] }
    assert_in_delta time, Time.iso8601(found.first["since"]), 20
  end

  def test_the_endpoint_the_time_and_the_method
    serve { |endpoint, costs, minute| (endpoint == "POST /pay" && minute >= 5) ? costs.merge("Shop#tax > Rate#find" => 0.06) : costs }
    assert_slowdown "POST /pay", NOON + 300, "Rate#find"
    assert_match(%r{^1\. POST /pay got slower at 12:0[45](:\d\d)? UTC, from .* a request, in Rate#find$}, rbsight!("report", "spool").out)
    assert_slowdown "POST /pay", NOON + 300, "Rate#find", slowdowns("--label", "endpoint=POST /pay")
    assert_empty slowdowns("--label", "endpoint=GET /list") + slowdowns("--from", "12:05")
    diff = JSON.parse(rbsight!("diff", "spool", "--at", "12:05", "-f", "json").out)
    assert_equal ["wall", true], diff.values_at("metric", "per_request")
  end

  def test_the_hint_can_be_pasted_into_a_shell
    serve { |endpoint, costs, minute| (endpoint == "POST /pay" && minute >= 5) ? costs.merge("Shop#tax > Rate#find" => 0.06) : costs }
    File.rename(path("spool"), path("Jo's $spool"))
    hint = rbsight!("report", "Jo's $spool").out[/Compare: rbsight (.*)/, 1]
    assert_match(/^After:  2026-12-25 12:0[45]/, rbsight!(*hint.shellsplit).out)
  end

  def test_a_method_that_calls_several_is_named_and_so_is_the_end
    more = {"Audit#log > Audit#fetch" => 0.03, "Audit#log > Audit#sign" => 0.03}
    serve { |endpoint, costs, minute| (endpoint == "GET /list" && (2..3).cover?(minute)) ? costs.merge(more) : costs }
    assert_slowdown "GET /list", NOON + 120, "Audit#log"
    assert_match(/lasted until 12:0(3:[45]|4)/, slowdowns.first["evidence"].join)
  end

  def test_traffic_alone_names_nothing
    serve
    assert_empty slowdowns
  end

  def test_a_machine_that_slows_all_code_names_nothing
    serve { |_, costs, minute| costs.transform_values { _1 * ((minute < 5) ? 1 : 2) } }
    assert_empty slowdowns
  end

  def test_warming_up_and_stray_slow_requests_name_nothing
    serve do |_, costs, minute, random|
      costs.merge("Db#fetch" => (random.rand(50) == 0) ? 1 : 0.02).merge(minute.zero? ? {"Cache#fill" => 0.2} : {})
    end
    assert_empty slowdowns
  end
end
