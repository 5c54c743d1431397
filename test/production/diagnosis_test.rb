# frozen_string_literal: true

require_relative "production_helper"

# What reports make of real Active Record, and of continuous mode's default recordings.
class DiagnosisTest < ProductionTest
  SHOP = <<~RUBY
    require "active_record"
    require "rbsight/active_record"
    ActiveRecord::Base.establish_connection(adapter: "sqlite3", database: ":memory:")
    ActiveRecord::Migration.verbose = false
    PARTS = %i[brand shelf maker tax unit]
    ActiveRecord::Schema.define do
      PARTS.each { create_table(_1.to_s.pluralize) }
      create_table(:items) { |table| PARTS.each { table.references(_1) } }
      create_table(:visits)
    end
    [*PARTS, :visit].each { Object.const_set(_1.capitalize, Class.new(ActiveRecord::Base)) }
    class Item < ActiveRecord::Base
      PARTS.each { belongs_to _1 }
    end
    12.times { Item.create!(PARTS.to_h { [_1, Object.const_get(_1.capitalize).create!] }) }
  RUBY

  def test_only_a_repeated_statement_is_an_n_plus_one
    needs_gems "activerecord", "sqlite3"
    script(<<~RUBY)
      #{SHOP}
      def preloaded = Item.preload(*PARTS).map { _1.brand.id }
      def different = PARTS.each { |part| Item.where(part => 1).count && Item.where.not(part => 1).count }
      def two_writes = 2.times { Visit.create! }
      def cold = @brands ||= (1..12).map { Brand.find(_1) }
      def batches = Item.find_each(batch_size: 2) { nil }
      def many_writes = 8.times { Visit.create! }
      def lazy = Item.all.map { _1.brand.id }
      top_level = proc do
        Item.all.each { _1.maker.id } # to change
      end
      Rbsight.profile(out: "a.rbsight") do
        10.times do
          %i[preloaded different two_writes cold batches many_writes lazy].each { |name| Rbsight.request(job: name) { send(name) } }
          Rbsight.request(job: "top_level", &top_level)
        end
      end
    RUBY
    found = repeats
    assert_equal({"lazy" => 120, "many_writes" => 80, "top_level" => 120}, found.transform_values { _1["count"] })
    assert_equal "lazy: 13 queries per request; 12 from Object#lazy", found["lazy"]["message"]
    assert_match(/insert_all/, found["many_writes"]["suggestion"])
    assert_match(/to change/, File.readlines(path("script.rb"))[found["top_level"]["culprit"]["line"] - 1])
    assert_empty repeats("--method", "Object#cold")
  end

  def test_the_tail_names_what_one_request_in_fifty_does
    script(<<~RUBY)
      def render = spin(0.002)
      def rebuild_index(stop = cpu + 0.3) = (10_000.times { nil } while Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) < stop)
      def call_bank = sleep(0.5)
      Rbsight.continuous(dir: "profiles", period: 1)
      200.times do |number|
        Rbsight.request(endpoint: "GET /search") { render; rebuild_index if number % 50 == 9 }
        Rbsight.request(endpoint: "POST /pay") { render; call_bank if number % 50 == 29 }
      end
    RUBY
    assert_operator recordings.size, :>, 1
    tails = report_json(*recordings, "--tail")["tail"].to_h { [_1["endpoint"], _1["methods"].first] }
    assert_equal({"GET /search" => "Object#rebuild_index", "POST /pay" => "Object#call_bank"}, tails.transform_values { _1["function"] })
    # Four of the ten slowest have the sleep. A crowded machine blurs when Ruby 3.1's polls see it.
    assert_operator tails["POST /pay"]["slow_seconds"], :>, 0.1
  end

  private

  def repeats(*filters)
    report_json("a.rbsight", *filters)["findings"].select { _1["kind"] == "repeated_queries" }.to_h { [_1["message"][/\w+/], _1] }
  end
end
