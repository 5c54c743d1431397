# frozen_string_literal: true

require_relative "production_helper"

# A request's work is the request's in the fibers that it starts.
class FibersTest < ProductionTest
  PROGRAM = <<~RUBY
    def produce = spin(0.02)
    def wait = sleep(0.3)
    def transferred = spin(0.2)
    def afterwards = spin(0.1)
    def import(rows) = 10.times { rows.next }
    rows = Enumerator.new { |out| loop { out << Fiber.new { produce }.resume } }
    later = Fiber.new { wait; Fiber.yield; afterwards }
    Rbsight.label(job: "Import") do
      import(rows)
      later.resume
      Fiber.new { transferred }.transfer
    end
    later.resume
  RUBY

  def assert_work_is_labelled(recording)
    all, labelled = [[], %w[--label job=Import]].map { collapsed(recording, "--metric", "wall", *_1) }
    %w[Object#produce Object#wait Object#transferred].each do |name|
      assert_operator total_under(all, name), :>, 100_000, name
      assert_equal total_under(all, name), total_under(labelled, name), name
    end
    assert_equal [true, 0], [total_under(all, "Object#afterwards").positive?, total_under(labelled, "Object#afterwards")]
    assert_equal total_under(all, "Object#produce"), total_under(all.select { _1.include?("Object#import") }, "Object#produce")
  end

  def test_from_inside
    [[], ["--no-signals"]].each do |options|
      rbsight!("run", "-q", *options, "-o", "a.rbsight", "--", RUBY, write_file("app.rb", PRELUDE + PROGRAM), env: BASE_ENV)
      assert_work_is_labelled "a.rbsight"
    end
  end

  def test_a_query_in_a_fiber_repeats_in_its_request_and_has_its_callers
    needs_gems "activesupport"
    script(<<~RUBY)
      require "logger"
      require "rbsight/active_record"
      rows = Enumerator.new { |out| loop { out << ActiveSupport::Notifications.instrument("sql.active_record", sql: "SELECT 1") {} } }
      Rbsight.profile(out: "a.rbsight") do
        Rbsight.request(job: "first") { 5.times { rows.next } }
        Rbsight.request(job: "second") { 3.times { rows.next } }
      end
    RUBY
    queries = spans("query", "a.rbsight")
    assert_equal [["first", 5, 5], ["second", 3, 3]], queries.map { [_1.request, _1.count, _1.repeats] }.sort
    assert_equal 2, queries.map(&:stack).uniq.size
  end

  def test_from_outside
    rbsight!("record", "-q", "--pause", "-o", "a.rbsight", "--", RUBY, write_file("app.rb", PRELUDE + PROGRAM), env: BASE_ENV)
    assert_work_is_labelled "a.rbsight"
  end
end
