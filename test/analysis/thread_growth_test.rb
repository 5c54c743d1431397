# frozen_string_literal: true

require_relative "analysis_helper"

class ThreadGrowthTest < AnalysisTest
  WRITER = ["block in Trail#initialize trail.rb:7@6", "Thread::Queue#pop"].freeze
  CLIENT = "#{GEMS}/client-1.0/lib/client.rb"

  # Forty threads over `span` seconds, each of which lives for `life`, or to the end.
  def record_threads(span: 9.5, life: 10, frames: WRITER, starter: [MAIN])
    record do
      run :main, 0.1, starter
      40.times do |number|
        from = 0.2 + span * number / 40
        to = [from + life, 10].min
        thread :"t#{number}", from:, to: (to if to < 10)
        event :time, :"t#{number}", at: from, seconds: to - from, activity: :blocked, frames:
      end
    end
    findings.find { _1["kind"] == "thread_growth" }
  end

  def test_the_culprit_is_where_the_threads_begin
    growth = record_threads
    assert_equal ["Trail#initialize", 6, 40], [*growth["culprit"].values_at("function", "line"), growth["count"]]
    assert_includes growth["evidence"], "One of them stays in Thread::Queue#pop at trail.rb:7"
  end

  def test_of_a_librarys_threads_it_is_the_call_that_starts_them
    growth = record_threads(frames: ["block in Client#listen #{CLIENT}:31", "Kernel#sleep"],
      starter: [MAIN, "Order#notify order.rb:12", "Client#listen #{CLIENT}:30", "Thread.new", "Thread#initialize"])
    assert_equal ["Order#notify", 12], growth["culprit"].values_at("function", "line")
  end

  def test_a_pool_that_fills_is_none = assert_nil(record_threads(span: 5))

  def test_threads_that_end_are_none = assert_nil(record_threads(life: 7))
end
