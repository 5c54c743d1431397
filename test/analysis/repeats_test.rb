# frozen_string_literal: true

require_relative "analysis_helper"

class RepeatsTest < AnalysisTest
  DB = ["Db#query db.rb:3", "IO#gets"].freeze
  AUTHORS = [MAIN, "Posts#index posts.rb:2", "Posts#authors posts.rb:11", "Array#map", "block in Posts#authors posts.rb:12", *DB].freeze
  STATS = [MAIN, "Posts#index posts.rb:3", "Posts#stats posts.rb:21", *DB].freeze
  RELATION = "#{GEMS}/activerecord-7.1.0/lib/relation.rb:1"

  def culprit(kind) = only_finding(kind)["culprit"].values_at("function", "line")

  def test_the_culprit_is_the_method_that_loops
    record do
      block :main, 5, AUTHORS, count: 5000
      block :main, 5, STATS, count: 50
    end
    assert_equal ["Posts#authors", 11], culprit("repeated_waits")
    assert_equal ["Posts#authors waits for I/O in a loop: 5,000 waits, mean 1.00 ms", 5000, 5], findings.first.values_at("message", "count", "seconds")
  end

  def test_a_block_in_a_class_body_loops_as_a_method_does
    route = ["Sinatra::Base#route! #{GEMS}/sinatra-4.0.0/lib/sinatra/base.rb:1", "block in <class:Web> web.rb:11@10"]
    record do
      block "web", 5, [*route, "Array#map", "block (2 levels) in <class:Web> web.rb:12@11", *DB], count: 5000
      block "web", 5, ["Thread::Queue#pop"], count: 50
    end
    assert_equal ["block in <class:Web>", 11], culprit("repeated_waits")
  end

  def test_a_while_loop_shows_against_a_line_that_waits_once
    record do
      block :main, 5, [MAIN, "Posts#index posts.rb:2", "Posts#authors posts.rb:12", *DB], count: 5000
      block :main, 5, STATS, count: 50
    end
    assert_equal ["Posts#authors", 12], culprit("repeated_waits")
  end

  # Each turn of the loop in Bench#run calls `callee`, which waits once.
  def culprits_of_loop(iterator, callee, callers: [MAIN])
    FileUtils.rm_f(path("a.rbsight"))
    turn = [*callers, "Bench#run bench.rb:2", iterator, "block in Bench#run bench.rb:2", "#{callee} app.rb:12"]
    record { block :main, 5, [*turn, *DB], count: 5000 }
    findings.map { _1["culprit"]["function"] }
  end

  def test_an_outermost_count_drives_the_program_whatever_it_calls
    %w[Client#request Users#find].each do |callee|
      assert_empty culprits_of_loop("Integer#times", callee)
      assert_equal ["Bench#run"], culprits_of_loop("Array#each", callee)
      assert_equal ["Bench#run"], culprits_of_loop("Integer#times", callee, callers: [MAIN, "Array#each", "block in <main> app.rb:2"])
    end
  end

  def test_a_loop_that_fetches_batches_is_no_repeat
    assert_empty culprits_of_loop("Enumerable#each_slice", "Users#find")
    record("b.rbsight") do
      block :main, 5, AUTHORS, count: 500
      run :main, 2, [*AUTHORS[..-3], "Posts#render posts.rb:31"]
    end
    assert_empty report_json("b.rbsight")["findings"]
  end

  def test_recursion_is_a_loop
    record do
      (1..10).each { |depth| block :main, 0.5, [MAIN, *["Node#parents node.rb:3"] * depth, *DB], count: 100 }
    end
    assert_equal ["Node#parents", 3], culprit("repeated_waits")
  end

  def test_two_methods_of_one_name_are_no_recursion
    record { block :main, 5, [MAIN, "call auth.rb:3", "call posts.rb:3", *DB], count: 5000 }
    assert_empty findings
  end

  def test_a_drivers_turns_are_the_units_of_work
    turn = [MAIN, "Bench#run bench.rb:2", "Integer#times", "block in Bench#run bench.rb:2"]
    record do
      block :main, 2, [*turn, *STATS[1..]], count: 1000
      block :main, 6, [*turn, *AUTHORS[1..]], count: 3000
    end
    assert_empty findings
  end

  def test_short_sleeps_inside_the_calls_of_a_loop
    record { block :main, 5, [*AUTHORS[..-3], "User.find user.rb:2", DB.first, "Kernel#sleep"], count: 5000 }
    assert_equal ["Posts#authors", 11], culprit("repeated_waits")
    assert_match(/sleeps in a loop: 5,000 waits.*\n.* takes 100% of the busy time/, summary)
  end

  def test_a_loop_that_keeps_its_pace_is_no_repeat
    looping = AUTHORS[..-3]
    record do
      block "itself", 10, [*looping, "Kernel#sleep"], count: 5000
      block "helped", 10, [*looping, "Posts#pause posts.rb:31", "Kernel#sleep"], count: 5000
      block "slowly", 10, [*looping, "Posts#rest posts.rb:41", "Kernel#sleep"], count: 100
      block "polling", 5, AUTHORS, count: 1000
      block "polling", 5, [*looping, "Kernel#sleep"], count: 1000
    end
    assert_empty findings
  end

  def test_a_fibers_waits_under_a_scheduler
    scheduler = "#{GEMS}/async-2.0.0/lib/scheduler.rb:1"
    record do
      block :main, 10, [MAIN, "IO::Event::Selector::EPoll#select"], count: 5000
      event :fiber_wait, seconds: 9, count: 5000, frames: [*AUTHORS, "Async::Scheduler#io_read #{scheduler}"]
      event :fiber_wait, seconds: 3, count: 50, frames: [*STATS, "Async::Scheduler#io_read #{scheduler}"]
      event :fiber_wait, seconds: 9, count: 100, frames: [MAIN, "Posts#all posts.rb:31", "Array#each",
        "block in Posts#all posts.rb:32", "Thread::Queue#pop", "Async::Scheduler#block #{scheduler}"]
      event :fiber_wait, seconds: 2, count: 200, frames: [MAIN, "Posts#save posts.rb:41", "Array#each", "block in Posts#save posts.rb:42",
        "Db#take db.rb:21", "Thread::ConditionVariable#wait", "Async::Scheduler#kernel_sleep #{scheduler}"]
    end
    assert_equal ["Posts#authors", 11], culprit("repeated_waits")
    assert_equal [5000, "fiber-wait"], findings.first.values_at("count", "metric")
    assert_includes summary, 'takes 75% of the busy time of the fibers of "main"'
  end

  def test_a_scripts_own_loop
    record { block :main, 5, [MAIN, "Array#each", "block in <main> app.rb:2", *DB], count: 5000 }
    assert_equal ["<main>", 1], culprit("repeated_waits")
  end

  def test_a_few_waits_for_each_piece_of_work_are_no_repeat
    record do
      block "web", 5, AUTHORS, count: 3000
      block "web", 5, [MAIN, "TCPServer#accept"], count: 1000
      block "saturated", 10, ["Worker#run worker.rb:2", "Kernel#loop", "block in Worker#run worker.rb:3", *DB], count: 5000
      block "client", 10, ["block in <main> app.rb:5", "Integer#times", "block (2 levels) in <main> app.rb:6", "IO#gets"], count: 5000
      block "cached", 10, ["Cache#read cache.rb:2", "Hash#fetch", "block in Cache#read cache.rb:3", *DB], count: 5000
      block "poller", 10, ["Poller#run poller.rb:2", "Integer#times", "block in Poller#run poller.rb:3", "Kernel#sleep"], count: 5000
    end
    assert_empty findings
  end

  def test_filters_do_not_make_a_short_loop_long
    record do
      block "web", 5, AUTHORS, count: 3000, labels: {part: "authors"}
      block "web", 5, [MAIN, "TCPServer#accept"], count: 1000
      block "other", 5, AUTHORS, count: 9000, labels: {part: "long"}
      block "other", 5, [MAIN, "TCPServer#accept"], count: 100
    end
    assert_empty findings("--label", "part=authors")
    assert_empty findings("--method", "Posts#authors", "--thread", "web")
    assert_equal [9000], findings("--label", "part=long").map { _1["count"] }
  end

  def test_a_top_level_block_that_handles_work_loops_as_a_method_does
    route = ["Sinatra::Base#route! #{GEMS}/sinatra-4.0.0/lib/sinatra/base.rb:1", "block in <main> web.rb:11"]
    record do
      block "web", 5, [*route, "Array#map", "block (2 levels) in <main> web.rb:12", "User.find user.rb:2", *DB], count: 5000
      block "web", 5, ["Thread::Queue#pop"], count: 50
    end
    assert_equal 11, culprit("repeated_waits").last
  end

  def test_repeated_queries_of_version_1_by_endpoint_and_not_again_as_waits
    names = ["Blog#author_names config.ru:17", "Enumerable#map", "ActiveRecord::Delegation#each #{RELATION}"]
    author = [*names, "Array#each", "block in Blog#author_names config.ru:17", "Post#author #{RELATION}"]
    record do
      20.times do |i|
        labels = {trace_id: i, endpoint: "GET /posts"}
        event :span, "web", name: "request", seconds: 0.2, count: 1, labels: labels
        event :span, "web", name: "query", seconds: 0.01, count: 1, labels:, frames: [*names, "Relation#load #{RELATION}"]
        event :span, "web", name: "query", seconds: 0.1, count: 50, labels:, frames: author, attributes: {text: "SELECT * FROM authors"}
        block "web", 0.1, [*author, "IO#read"], count: 50, labels: labels
      end
      event :span, "web", name: "request", seconds: 1, count: 900, labels: {endpoint: "GET /up"}
      event :span, "web", name: "query", seconds: 1, count: 1800, labels: {endpoint: "GET /up"}, frames: STATS
    end
    finding = only_finding("repeated_queries")
    assert_equal ["GET /posts: 51 queries per request; 50 from Blog#author_names", 1000], finding.values_at("message", "count")
    assert_includes finding["evidence"], "50 times per request, mean 2.00 ms, such as: SELECT * FROM authors"
  end
end
