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

  def test_a_while_loop_shows_against_a_line_that_waits_once
    record do
      block :main, 5, [MAIN, "Posts#index posts.rb:2", "Posts#authors posts.rb:12", *DB], count: 5000
      block :main, 5, STATS, count: 50
    end
    assert_equal ["Posts#authors", 12], culprit("repeated_waits")
  end

  # The wait is made from the line that has "query".
  def culprits_with_source(body)
    lines = ["def authors", *body.lines(chomp: true).map { "  #{_1}" }, "end"]
    file = write_file("posts.rb", lines.join("\r\n"))
    FileUtils.rm_f(path("a.rbsight"))
    line = lines.index { _1.include?("query") } + 1
    record { block :main, 5, [MAIN, "Posts#authors #{File.expand_path(file)}:#{line}", *DB], count: 5000 }
    findings.map { _1["culprit"]["function"] }
  end

  def test_a_while_loop_shows_in_the_source
    ["while i < n\n  if a\n\n# why\n    query\n  end\nend", "query(ids.shift) until ids.empty?", "while (id = ids.shift)\n  query\nend"].each do |body|
      assert_equal ["Posts#authors"], culprits_with_source(body), body
    end
  end

  def test_a_servers_while_loop_and_a_finished_one_are_no_repeat
    ["while running\n  query\nend", "query while now < stop", "while (job = queue.pop)\n  query\nend",
      "while i < n\n  i += 1\nend\nquery", "query # while i < n", "body << query while body.bytesize < length"].each do |body|
      assert_empty culprits_with_source(body), body
    end
  end

  def test_short_sleeps_inside_the_calls_of_a_loop
    record { block :main, 5, [*AUTHORS[..-2], "Kernel#sleep"], count: 5000 }
    assert_equal ["Posts#authors", 11], culprit("repeated_waits")
    assert_match(/sleeps in a loop: 5,000 waits.*\n.* takes 100% of the busy time/, summary)
  end

  def test_a_loop_that_keeps_its_pace_is_no_repeat
    looping = AUTHORS[..-3]
    record do
      block "itself", 10, [*looping, "Kernel#sleep"], count: 5000
      block "named", 10, [*looping, "Posts#pause posts.rb:31", "Kernel#sleep"], count: 5000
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

  def test_repeated_queries_by_endpoint_and_not_again_as_waits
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
    assert_includes finding["evidence"], "Such as: SELECT * FROM authors"
  end
end
