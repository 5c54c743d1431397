# frozen_string_literal: true

require_relative "production_helper"

class StatementsTest < ProductionTest
  QUERY = <<~RUBY
    require "logger"
    require "rbsight/active_record"
    Connection = Struct.new(:adapter_name)
    def query(sql, adapter = "PostgreSQL", **more)
      ActiveSupport::Notifications.instrument("sql.active_record", sql: sql, connection: adapter && Connection.new(adapter), **more) { yield if block_given? }
    end
  RUBY
  COLUMNS = (1..300).map { %("t"."c#{_1}") }.join(", ")
  SHAPES = {
    "PostgreSQL" => {
      %(SELECT "t1".* FROM t1 WHERE a = 'it''s' AND b > -1.5e-3 AND c = $1 AND d = TRUE /* x */) => %(SELECT "t1".* FROM t1 WHERE a = ? AND b > ? AND c = ? AND d = ?),
      %(SELECT "user's", $a$ it's $$ $a$, a #> '{b}', ARRAY['x', 'y'] --x\nFROM b;) => %(SELECT "user's", ?, a #> ?, ARRAY[?] FROM b),
      "SELECT a FROM b WHERE c IN ($1, $2, $3) AND (d, e) IN ((1, 2), (3, 4)) AND f IN (SELECT g, h FROM i)" =>
        "SELECT a FROM b WHERE c IN (?) AND (d, e) IN ((?, ?)) AND f IN (SELECT g, h FROM i)",
      "INSERT INTO a (b, c) VALUES (1, 'x'), (2, NULL), (3, 'z') RETURNING id" => "INSERT INTO a (b, c) VALUES (?) RETURNING id",
      "SELECT #{COLUMNS} FROM t WHERE a = 1" => %(SELECT #{COLUMNS[0, 58]}, ... FROM t WHERE a = ?),
      "UPDATE a SET b = 'C:\\dir', c = 'x\\' y', d = 'z'" => "UPDATE a SET b = ?, c = ...",
      "SELECT /* a /* b */ it's */ 'x'" => "SELECT ...",
      "SELECT a FROM b WHERE c = 'it' is not escaped'" => "SELECT a FROM b WHERE c = ...",
      "SELECT 1; SET ROLE x" => "SELECT ? ...",
      %(SET ROLE "x") => "SET ROLE ...", "begin" => "begin", "SELECT 'x'".encode("UTF-16LE") => "..."
    },
    "Trilogy" => {
      %(SELECT IF(a = "x", 1, 0) FROM `it's` # don't\nWHERE b = x'1F' -- x\nLIMIT 0x1F) => "SELECT IF(a = ?, ?, ?) FROM `it's` WHERE b = x? LIMIT ?",
      "SELECT 5--1, 'a\nb'" => "SELECT ? ...", "SELECT /*! '*/ x' */ 1" => "SELECT ..."
    },
    "SQLite" => {
      %(SELECT "a"."b" FROM "a" WHERE c = "x" AND d = 'x\\' AND TRIM(e FROM "x")) => %(SELECT "a"."b" FROM "a" WHERE c = ? AND d = ? AND TRIM(e FROM ?)),
      %(UPDATE "a" SET "b" = "x", "c" = ?) => %(UPDATE "a" SET "b" = ?, "c" = ?),
      %(INSERT INTO "a" ("b", "c") VALUES ("x", 1)) => %(INSERT INTO "a" ("b", "c") VALUES (?))
    },
    nil => {
      %(SELECT * FROM a WHERE b = "x" # x) => "SELECT * FROM a WHERE b = ? ...", "SELECT [a b], [it's] FROM c WHERE d = N'x'" => "SELECT [a b], ...",
      "SELECT [a b] FROM c WHERE d = N'x'" => "SELECT [a b] FROM c WHERE d = N?", "SELECT a, q'[it's x]'" => "SELECT a, ...", "SELECT b, $$x$$" => "SELECT b, ..."
    }
  }.freeze

  def setup = needs_gems("activesupport")

  def latency_class(ns) = (ns.bit_length - 11) * 4 + (ns >> (ns.bit_length - 3) & 3) + 1

  def test_each_dialect_keeps_the_shape_and_no_value
    cases = SHAPES.flat_map { |adapter, shapes| shapes.map { |sql, shape| [sql.b, adapter, shape] } }
    script(QUERY + <<~RUBY)
      Rbsight.profile(out: "a.rbsight") do
        #{cases.inspect}.each_with_index { |(sql, adapter), index| Rbsight.label(job: index) { query(sql, adapter) } }
      end
    RUBY
    assert_equal cases.map(&:last).join("\n"), spans("query", "a.rbsight").sort_by { _1.request.to_i }.map(&:text).join("\n")
  end

  def test_a_long_text_keeps_its_where
    script(QUERY + <<~'RUBY')
      joins = ->(count) { Array.new(count) { "JOIN t#{_1} ON t#{_1}.id = a.id" }.join(" ") }
      Rbsight.profile(out: "a.rbsight") { [72, 5000].each { query("SELECT * FROM a #{joins[_1]} WHERE #{"a.b = 1 AND " * 20}last = 2") } }
    RUBY
    texts = spans("query", "a.rbsight").map(&:text).uniq
    assert_equal 1, texts.size
    assert_match(/\ASELECT \* FROM a JOIN t0 .* \.\.\. WHERE (a\.b = \? AND ){20}last = \?\z/, texts.first)
  end

  def test_a_stack_has_the_text_of_each_query_and_none_of_an_earlier_session
    script(QUERY + <<~'RUBY')
      %w[a b].each { |name| Rbsight.profile(out: "#{name}.rbsight") { %w[users posts].each { query("SELECT * FROM tenant_#{name}.#{_1}") } } }
    RUBY
    assert_equal ["SELECT * FROM tenant_b.posts", "SELECT * FROM tenant_b.users"], spans("query", "b.rbsight").map(&:text).sort
    refute_includes File.binread(path("b.rbsight")), "tenant_a"
  end

  def test_repeats_are_counted_for_each_request_with_and_without_a_timeline
    script(QUERY + <<~'RUBY')
      work = ->(runs) { runs.times { |id| query("SELECT * FROM a WHERE id = #{id}") { sleep 0.05 if id == 6 } } }
      Rbsight.profile(out: "sums.rbsight") do
        Rbsight.profile(out: "runs.rbsight", timeline: true) do
          [7, 3, 3, 1].map { |runs| Thread.new { Rbsight.request(job: "J") { work.(runs) } } }.each(&:join)
          work.(2)
        end
      end
    RUBY
    %w[sums.rbsight runs.rbsight].each do |recording|
      groups = spans("query", recording).group_by(&:repeats)
      assert_equal({0 => [2, 0], 1 => [1, 1], 3 => [6, 2], 7 => [7, 1]}, groups.transform_values { [_1.sum(&:count), _1.sum(&:requests)] })
      assert_includes 50e6..groups[7].sum(&:duration_ns), groups[7].map(&:longest_ns).max
      assert_equal [latency_class(spans("request", recording).map(&:duration_ns).max)], groups[7].map(&:latency).uniq
    end
  end

  def test_a_request_that_outlasts_a_session_loses_no_query_and_counts_once
    script(QUERY + <<~RUBY)
      Rbsight.profile(out: "whole.rbsight") do
        Rbsight.request(job: "J") { 3.times { |round| (round == 1) ? Rbsight.profile(out: "part.rbsight") { query("SELECT 1") } : query("SELECT 2") } }
      end
    RUBY
    assert_equal [["SELECT ?", 1]], spans("query", "part.rbsight").map { [_1.text, _1.count] }
    assert_equal [3, 2], spans("query", "whole.rbsight").then { [_1.sum(&:count), _1.sum(&:requests)] }
  end

  def test_a_stubbed_clock_is_neither_called_nor_believed
    result = script(QUERY + <<~RUBY)
      calls = 0
      Process.singleton_class.prepend(Module.new { define_method(:clock_gettime) { |*| (calls += 1) * 100.0 } })
      Time.singleton_class.prepend(Module.new { define_method(:now) { |**| Time.at(calls += 1) } })
      Rbsight.keep_slow(over: 50, dir: "slow")
      Rbsight.profile(out: "a.rbsight") do
        Rbsight.request(job: "J") { ActiveSupport::Notifications.instrument("render_partial.action_view", identifier: "a.erb") { query("SELECT 1") { sleep 0.05 } } }
      end
      print calls
    RUBY
    assert_equal "0", result.out
    %w[request view query].each { assert_includes 0.05e9..20e9, spans(_1, "a.rbsight").sum(&:duration_ns) }
    assert_empty recordings("slow")
  end

  def test_active_record_names_its_dialect_its_rejected_statements_and_its_asynchronous_ones
    needs_gems "activerecord", "sqlite3"
    script(QUERY + <<~RUBY)
      require "active_record"
      ActiveRecord.async_query_executor = :global_thread_pool
      ActiveRecord::Base.establish_connection(adapter: "sqlite3", database: "db")
      ActiveRecord::Base.lease_connection.create_table(:posts) { _1.string :title }
      class Post < ActiveRecord::Base; end
      Rbsight.profile(out: "a.rbsight") do
        Rbsight.request(job: "J") do
          Post.where("title = 'back\\\\' OR id = 1").to_a
          Post.where("title = secret").to_a rescue nil
          Post.limit(1).load_async.tap { sleep 0.2 }.to_a
        end
      end
    RUBY
    assert_equal ['SELECT "posts".* FROM "posts" WHERE (title = ? OR id = ?)', "SELECT ...", 'SELECT "posts".* FROM "posts" LIMIT ?'].sort,
      spans("query", "a.rbsight").select { _1.request == "J" }.map(&:text).sort
  end
end
