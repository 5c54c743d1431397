# frozen_string_literal: true

require_relative "analysis_helper"

class TestsTableTest < AnalysisTest
  BODY = [MAIN, "PostTest#test_slow test/post_test.rb:12"].freeze

  def test_the_summary_leads_with_the_slowest_tests
    record do
      {"PostTest#test_quick" => 1, "PostTest#test_slow" => 3}.each do |test, seconds|
        labels = {test:}
        part = ->(name, length, text = "") { event(:span, seconds: length, count: 1, name:, labels:, frames: BODY, attributes: {text:}) }
        part.call("request", seconds)
        part.call("test", seconds, "/app/test/post_test.rb:#{seconds}")
        part.call("setup", 0.5)
        part.call("teardown", 0.001)
        part.call("factory", 0.4, "create :post")
        query(:main, "SELECT 1", 0.1, BODY, times: 2, labels:)
        block(:main, seconds - 1, [*BODY, "Kernel#sleep"], labels:) if seconds > 1
      end
    end
    assert_includes summary, <<~TEXT.gsub(/^\|/, "")
      |2 tests took 4.00 s: set-up 1.00 s (25%), factories 800 ms (20%), queries 400 ms (10%), sleeps 2.00 s (50%)
      |    TIME   SET-UP  FACTORY       DB QUERIES    SLEEP  TEST
      |  3.00 s   500 ms   400 ms   200 ms       2   2.00 s  PostTest#test_slow  test/post_test.rb:3
      |  1.00 s   500 ms   400 ms   200 ms       2        -  PostTest#test_quick  test/post_test.rb:1
      |
      |   TOTAL    COUNT     MEAN  FACTORY, and where it takes longest
      |  800 ms        2   400 ms  create :post  test/post_test.rb:12
    TEXT
    refute_includes summary, "p50"
    assert_includes summary("--show", "tests"), "TEARDOWN"
    assert_equal [1, 1, 0.5, 0.001, 2], json("--label", "test=PostTest#test_quick")["test_totals"].values_at("runs", "seconds", "setup_seconds", "teardown_seconds", "queries")
  end

  def test_an_applications_own_label_is_no_test
    record { block(:main, 1, [*BODY, "Kernel#sleep"], labels: {test: "b"}) }
    assert_includes summary("--show", "tests"), "No tests were recorded."
  end
end
