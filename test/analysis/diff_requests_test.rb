# frozen_string_literal: true

require_relative "analysis_helper"

class DiffRequestsTest < AnalysisTest
  # Each endpoint has a number of requests, and the seconds that one spends in each method.
  def traffic(name, endpoints, boot = 0.5)
    record(name, seconds: 100) do
      run :main, boot, [MAIN]
      endpoints.each do |endpoint, (count, methods)|
        count.times do
          request(:main, endpoint) do |labels|
            methods.each do |method, seconds|
              frames = [MAIN, "Shop#call shop.rb:3", "#{method} shop.rb:30"]
              method.include?("fetch") ? block(:main, seconds, [*frames, "IO#read"], labels:) : run(:main, seconds, frames, labels:)
            end
          end
        end
      end
    end
  end

  def diff_json(*options) = JSON.parse(rbsight!("diff", "before", "after", "-f", "json", *options).out)

  def significant(rows, key) = rows.select { _1["significant"] }.map { _1[key] }

  def test_fewer_but_dearer_requests_are_slower
    traffic "before", "W" => [100, {"Job#work" => 0.02}]
    traffic "after", "W" => [20, {"Job#work" => 0.04}]
    assert_equal [true, 0.02, 0.04, 100], diff_json.values_at("per_request", "before", "after", "change_percent")
    assert_fails 3, /CPU time per request grew from 20\.0 ms to 40\.0 ms/, "diff", "before", "after", "--fail-above", "5"
    rbsight!("diff", "after", "before", "--fail-above", "5")
    assert_equal [false, 2.5, 1.3], diff_json("--totals").values_at("per_request", "before", "after")
  end

  def test_another_mix_of_the_same_endpoints_is_no_change
    costs = [{"Shop#list" => 0.02}, {"Shop#search" => 0.2}]
    traffic "before", {"GET /list" => [200, costs[0]], "GET /search" => [10, costs[1]], "GET /gone" => [9, costs[1]]}, 3
    traffic "after", "GET /list" => [20, costs[0]], "GET /search" => [100, costs[1]], "GET /new" => [9, costs[1]]
    diff = diff_json("--fail-above", "1")
    assert_equal [0, [], []], [diff["change"], significant(diff["endpoints"], "endpoint"), significant(diff["methods"], "function")]
    assert_equal [[0, 9], [9, 0]], diff["endpoints"].map { _1.values_at("requests_before", "requests_after") }.select { _1.include?(0) }.sort
  end

  def test_a_rare_endpoint_trips_the_gate_and_has_its_culprit
    traffic "before", "GET /list" => [900, {"Shop#list" => 0.1}], "POST /pay" => [20, {"Shop#sum" => 0.04, "Shop#tax" => 0.02}]
    traffic "after", "GET /list" => [800, {"Shop#list" => 0.1}], "POST /pay" => [30, {"Shop#sum" => 0.04, "Shop#tax" => 0.08}]
    diff = diff_json
    assert_operator diff["change_percent"], :<, 5
    assert_equal [["POST /pay", "Shop#tax"]], diff["endpoints"].select { _1["significant"] }.map { [_1["endpoint"], _1.dig("culprit", "function")] }
    assert_match(%r{60\.0 ms +120 ms .*POST /pay  \(20 requests, then 30\)\n +mostly in Shop#tax}, rbsight!("diff", "before", "after").out)
    assert_fails 3, %r{CPU time of POST /pay grew}, "diff", "before", "after", "--fail-above", "5"
  end

  def test_a_longer_wait_is_pointed_out
    traffic "before", "GET /" => [50, {"Shop#list" => 0.02, "Api#fetch" => 0.01}]
    traffic "after", "GET /" => [40, {"Shop#list" => 0.02, "Api#fetch" => 0.1}]
    assert_includes rbsight!("diff", "before", "after").out, "GET / went from 30.0 ms to 120 ms, mostly off the CPU"
    assert_equal "Api#fetch", diff_json("--metric", "wall").dig("endpoints", 0, "culprit", "function")
  end

  # Each endpoint has 200 requests of a measured duration, and ten sampled sleeps that stand for an estimated one.
  def sampled_waits(name, endpoints)
    record(name, seconds: 100) do
      endpoints.each do |endpoint, (measured, estimated)|
        200.times { event :span, at: _1 * 0.1, seconds: measured, count: 1, name: "request", labels: {endpoint:} }
        10.times { block :main, estimated * 20, [MAIN, "Jobs##{endpoint} jobs.rb:3", "Kernel#sleep"], labels: {endpoint:} }
      end
    end
  end

  def test_wall_time_is_that_of_the_requests_and_sampled_waits_only_divide_it
    sampled_waits "before", "a" => [0.01, 0.008], "b" => [0.02, 0.022]
    sampled_waits "after", "a" => [0.01, 0.014], "b" => [0.02, 0.016]
    diff = diff_json("--metric", "wall", "--fail-above", "10")
    assert_equal [[0.01, 0.01], [0.02, 0.02]], diff["endpoints"].map { _1.values_at("before", "after") }.sort
    assert_equal [0.005, 0.005], diff["methods"].find { _1["function"] == "Jobs#a" }.values_at("before", "after")
    assert_empty significant(diff_json("--metric", "wall", "--state", "idle")["endpoints"], "endpoint")
  end

  def test_longer_requests_trip_the_gate_though_the_sampled_waits_missed_it
    sampled_waits "before", "a" => [0.01, 0.012]
    sampled_waits "after", "a" => [0.015, 0.012]
    assert_fails 3, /wall time of a grew from 10\.0 ms to 15\.0 ms/, "diff", "before", "after", "--metric", "wall", "--fail-above", "10"
  end

  def test_time_that_no_stack_can_account_for_is_not_put_on_methods
    sampled_waits "before", "a" => [0.01, 0.001]
    sampled_waits "after", "a" => [0.05, 0.001]
    diff = diff_json("--metric", "wall")
    assert_equal [0.01, 0.05], diff.values_at("before", "after")
    assert_equal [0], diff["methods"].map { _1["change"] }.uniq
  end

  def test_without_an_endpoint_in_common_totals_are_compared
    traffic "before", "A" => [10, {"Shop#list" => 0.05}]
    traffic "after", "B" => [30, {"Shop#list" => 0.05}]
    assert_equal [false, 1, 2], diff_json.values_at("per_request", "before", "after")
  end

  def test_a_real_program
    program = write_file("jobs.rb", <<~RUBY)
      require "rbsight"
      def work(n) = (n * 200_000).times { Math.sqrt(_1) }
      Integer(ARGV[0]).times { Rbsight.request(job: "W") { work(Integer(ARGV[1])) } }
    RUBY
    {"before" => %w[60 1], "after" => %w[10 3]}.each { |name, load| rbsight!("run", "-q", "-o", name, "--", RbConfig.ruby, "-I#{ROOT}/lib", program, *load) }
    assert_fails 3, /per request grew/, "diff", "before", "after", "--fail-above", "5"
  end
end
