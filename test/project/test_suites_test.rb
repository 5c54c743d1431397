# frozen_string_literal: true

require_relative "../production/production_helper"

class TestSuitesTest < ProductionTest
  MODELS = <<~RUBY
    require "active_record"
    require "factory_bot"
    def connect
      ActiveRecord::Base.establish_connection(adapter: "sqlite3", database: ":memory:")
      ActiveRecord::Base.connection.create_table(:authors)
      ActiveRecord::Base.connection.create_table(:posts) { _1.references :author }
    end
    class Author < ActiveRecord::Base; end
    class Post < ActiveRecord::Base; belongs_to :author; end
    FactoryBot.define { factory(:author); factory(:post) { author } }
    def bylines(posts) = posts.map { _1.author.id }
  RUBY

  def run_suite(*command)
    result = rbsight("run", "-q", "-o", "a.rbsight", "--", *command, env: BASE_ENV)
    [result.out + result.err, report_json("a.rbsight")]
  end

  # Minitest's time lies inside ours, and ours inside that of the class's own `run`.
  def test_minitest_in_threads
    write_file("a_test.rb", <<~RUBY)
      require "minitest/autorun"
      require "rbsight/minitest"
      Minitest.parallel_executor = Minitest::Parallel::Executor.new(3)
      class Base < Minitest::Test
        parallelize_me!
        def after_setup = (super; sleep 0.03)
        def teardown = sleep(0.02)
        def run(began = Minitest.clock_time) = super().tap { File.write("\#{self.class}#\#{name}", "\#{_1.time} \#{Minitest.clock_time - began}") }
      end
      class SlowTest < Base
        def test_slow = sleep(0.2)
        def test_failing = flunk
        def test_skipped = skip
      end
      class BrokenTest < Base
        def setup = (sleep 0.03; raise "no")
        def test_never = nil
      end
    RUBY
    output, report = run_suite(RUBY, "a_test.rb")
    assert_match(/4 runs, 1 assertions, 1 failures, 1 errors, 1 skips/, output)
    assert_includes output, "test_failing [a_test.rb:12]"
    tests = report["tests"].to_h { [_1["test"], _1] }
    tests.each do |name, test|
      assert_includes Range.new(*File.read(path(name)).split.map { Float(_1) }), test["seconds"]
      assert_operator test["setup_seconds"], :>=, 0.03
      assert_operator test["teardown_seconds"], :>=, 0.02
    end
    slow = tests["SlowTest#test_slow"]
    assert_operator slow["seconds"] - slow["setup_seconds"] - slow["teardown_seconds"], :>=, 0.2
    assert_operator slow["sleep_seconds"], :>=, 0.1
    assert_equal "a_test.rb:11", slow["location"]
    assert_equal [1] * 4, report["labels"].select { _1["key"] == "test" }.map { _1["requests"] }
  end

  def test_rails_tests_in_forks_and_their_budgets
    needs_gems "activerecord", "sqlite3", "factory_bot"
    write_file("models.rb", MODELS)
    write_file("fixtures/authors.yml", "one:\n  id: 1\n")
    write_file("a_test.rb", <<~RUBY)
      require "rbsight/minitest"
      require "./models"
      require "active_support/testing/autorun"
      class PostTest < ActiveSupport::TestCase
        include ActiveRecord::TestFixtures
        self.fixture_paths = ["fixtures"]
        fixtures :authors
        parallelize(workers: 2, threshold: 0)
        parallelize_setup { connect }
        setup { FactoryBot.create_list(:post, 6) }
        test("within") { assert_queries_at_most(2) { Thread.new { ActiveSupport::Notifications.instrument("sql.active_record", sql: "SELECT 1") }.join; bylines(Post.includes(:author)) } }
        test("over") { assert_queries_at_most(6) { bylines(Post.all) } }
        test("repeats") { assert_no_finding(:repeated_queries) { bylines(Post.all) } }
        test("batches") { assert_no_finding(:repeated_queries) { Post.includes(:author).find_in_batches(batch_size: 1) { bylines(_1) } } }
      end
    RUBY
    output, report = run_suite(RUBY, "a_test.rb")
    assert_match(/4 runs, 4 assertions, 2 failures, 0 errors/, output)
    repeated = %(      6  models.rb:11  SELECT "authors".* FROM "authors" WHERE "authors"."id" = ? LIMIT ?\n)
    assert_includes output, "test_over [a_test.rb:12]:\nExpected at most 6 queries, but 7 ran:\n#{repeated}"
    assert_includes output, "again and again:\n#{repeated}"
    assert_equal [4, 3], [report["test_totals"]["runs"], report["processes"].size]
    assert_equal [["create :post", 24, 10]], report["factories"].map { _1.values_at("factory", "count", "line") }
    report["tests"].each do |test|
      assert_operator test["fixture_seconds"], :>, 0
      assert_includes 0.000001..test["setup_seconds"], test["fixture_seconds"] + test["factory_seconds"]
      assert_operator test["queries"], :>=, 14
    end
  end

  def test_a_budget_is_the_same_with_and_without_a_recording
    write_file("a_test.rb", <<~RUBY)
      require "minitest/autorun"
      require "rbsight/minitest"
      class NapTest < Minitest::Test
        def test_nap = assert_no_finding(:slow_call) { sleep 1 }
      end
    RUBY
    command = [RUBY, "a_test.rb", "--no-plugins"]
    [capture(*command, env: BASE_ENV).out, run_suite(*command).first].each { assert_match(/Expected no slow_call, .*\n  a_test.rb:4/, _1) }
  end

  def test_rspec
    needs_gems "rspec"
    write_file("a_spec.rb", <<~RUBY)
      require "rbsight/rspec"
      RSpec.describe "Shop" do
        before(:context) { sleep 0.04 }
        around { |example| sleep 0.02; example.run }
        after { sleep 0.01 }
        it("waits") { sleep 0.1 }
        it { expect { Object.new }.to allocate_at_most(1) }
        it("allocates") { expect { 3.times { Object.new } }.to allocate_at_most(2) }
        it("is quiet") { expect { 1 + 1 }.to have_no_finding(:slow_require) }
        it("asks for no kind") { expect { 1 + 1 }.to have_no_finding(:slowness) }
        it("has no database") { expect { 1 + 1 }.to run_queries_at_most(1) }
        it("loads") { expect { require "./gems/big-1.0/lib/big" }.to have_no_finding(:slow_require) }
        2.times { it("composes") { list = []; expect { list << 1 }.to allocate_at_most(100).and change { list.size } } }
        it("has no block") { expect(1).to allocate_at_most(1) }
      end
    RUBY
    write_file("gems/big-1.0/lib/big.rb", "sleep 1.3")
    output, report = run_suite(RUBY, "-e", 'load Gem.activate_bin_path("rspec-core", "rspec")', "--", "a_spec.rb")
    assert_includes output, "10 examples, 5 failures"
    [/write expect \{/, /there were 3:\s+3  a_spec.rb:8/, /the kinds are repeated_queries, /, /Active Record, which is not loaded/,
      /Expected no slow_require, but: Loading big .*\n\s+a_spec.rb:12/].each { assert_match _1, output }
    refute_includes output, "lib/rbsight"
    tests = report["tests"].to_h { [_1["test"], _1] }
    assert_equal ["Shop composes", "Shop composes (./a_spec.rb[1:9])"], tests.keys.grep(/composes/).sort
    assert_includes tests, "Shop (./a_spec.rb:7)"
    assert_operator tests["Shop (context hooks)"]["setup_seconds"], :>=, 0.04
    waits = tests["Shop waits"]
    assert_equal "#{path("a_spec.rb")}:6", waits["location"]
    [[0.02, waits["setup_seconds"]], [0.01, waits["teardown_seconds"]], [0.1, waits["seconds"] - waits["setup_seconds"] - waits["teardown_seconds"]]].each do |least, seconds|
      assert_operator seconds, :>=, least
    end
  end
end
