# frozen_string_literal: true

require_relative "analysis_helper"

# The tables of requests and statements, and the findings about statements.
class StatementsTest < AnalysisTest
  RECORD = "#{GEMS}/activerecord-7.1.0/lib/base.rb:1"
  INDEX = ["Puma::Server#run #{GEMS}/puma-6.0.0/server.rb:1", "Posts#index posts.rb:2"].freeze
  LOAD = [*INDEX, "ActiveRecord::Relation#load #{RECORD}"].freeze
  LOOP = [*INDEX, "Posts#names posts.rb:11", "Array#each", "block in Posts#names posts.rb:12"].freeze
  AUTHOR = "SELECT * FROM authors WHERE id = ?"

  # The block is given each request's labels and number.
  def serve(count = 20, endpoint: "GET /posts", **options, &work)
    record(**options) do
      count.times do |number|
        request("web", endpoint) do |labels|
          run "web", 0.02, INDEX, labels: labels
          instance_exec(labels, number, &work)
        end
      end
    end
  end

  def afresh = FileUtils.rm_f(path("a.rbsight"))

  def messages(*options) = findings(*options).map { _1["message"] }

  def test_percentiles_are_within_a_bucket_of_the_exact_ones
    random = Random.new(1)
    times = {"GET /one" => 1, "GET /few" => 7, "GET /many" => 3000}.transform_values { |count| Array.new(count) { 10**random.rand(-4.0..0.0) } }
    record(seconds: 1000) { times.each { |endpoint, all| all.each { |seconds| request("web", endpoint) { run "web", seconds, INDEX } } } }
    assert_equal 3, json["labels"].each { |row|
      sorted = times.fetch(row["value"]).sort
      [50, 95, 99].each { assert_in_epsilon sorted[(sorted.size * _1 / 100.0).ceil - 1], row["p#{_1}_seconds"], 0.02 }
      assert_in_delta sorted.last, row["max_seconds"], 1e-6
    }.size
  end

  def test_a_request_that_the_window_cuts_keeps_its_whole_duration
    record { request("web", "GET /") { run "web", 4, INDEX } }
    assert_equal [1, 4], json("--from", "1")["labels"].first.values_at("requests", "max_seconds")
  end

  def test_a_request_has_its_database_and_queueing_time
    serve do |labels|
      query "web", AUTHOR, 0.005, LOAD, times: 2, labels: labels
      query "web", "GET", 0.01, LOAD, kind: "redis", labels: labels
      event :span, "web", name: "queue", seconds: 0.003, count: 1, labels: labels
    end
    assert_equal [40, 0.2, 0.06], json["labels"].first.values_at("queries", "query_seconds", "queue_seconds")
    assert_includes summary, <<~TEXT
      REQUESTS      p50      p95      p99   QUEUED     WALL      CPU       io       DB  QUERIES  PER REQUEST
            20  40.0 ms  40.0 ms  40.0 ms  3.00 ms  40.0 ms  20.0 ms  20.0 ms  10.0 ms      2.0  endpoint=GET /posts
    TEXT
  end

  def test_sampled_waits_are_fitted_into_the_measured_duration
    labels = {endpoint: "GET /"}
    record do
      20.times { event :span, at: _1 * 0.1, seconds: 0.04, count: 1, name: "request", labels: labels }
      run :main, 0.2, INDEX, labels: labels
      block :main, 0.8, [*INDEX, "Kernel#sleep"], labels: labels
      await_gvl :main, 0.4, INDEX, labels: labels
    end
    assert_match(/WALL +CPU +ruby +gvl +idle .*\n.* 40.0 ms  10.0 ms  10.0 ms  10.0 ms  20.0 ms /, summary("--show", "requests"))
    assert_match(/WALL +CPU +gvl +idle .*\n.* 40.0 ms  10.0 ms  10.0 ms  20.0 ms /, summary)
  end

  def test_a_statement_has_its_own_text_site_and_endpoints
    serve do |labels, number|
      query "web", AUTHOR, (number == 3) ? 0.008 : 0.002, LOAD, labels: labels
      query "web", "SELECT 1", 0.001, LOAD, labels: labels
      query "web", "GET api.test", 0.004, LOAD, kind: "http", labels: labels
      query "web", "/app/views/index.erb", 0.009, INDEX, kind: "view", labels: labels, wait: false
    end
    serve(2, endpoint: "GET /feed", pid: 2) { query "web", AUTHOR, 0.002, LOAD, labels: _1 }
    rows = json["statements"]
    assert_equal [["query", AUTHOR, 22, 0.05, 0.008], ["query", "SELECT 1", 20, 0.02, 0.001], ["http", "GET api.test", 20, 0.08, 0.004],
      ["view", "/app/views/index.erb", 20, 0.18, 0.009]], rows.map { _1.values_at("kind", "text", "count", "seconds", "max_seconds") }
    assert_equal ["Posts#index", "/app/posts.rb", 2], rows.first.values_at("function", "file", "line")
    assert_equal [["GET /posts", 20, 0.046], ["GET /feed", 2, 0.004]], rows.first["endpoints"].map(&:values)
    assert_match(/^ 50.0 ms +22 +2.27 ms +8.00 ms  SELECT \* FROM authors.*\n +Posts#index  posts.rb:2  in GET .posts, GET .feed$/, summary("--show", "statements"))
    assert_match(/HTTP.*api\.test.*TEMPLATE.* views.index\.erb/m, summary("--show", "statements"))
  end

  def test_a_long_statement_keeps_its_where_and_stays_text
    columns = Array.new(40) { %("posts"."é#{_1}") }.join(", ")
    joins = Array.new(9) { %(JOIN "t#{_1}" ON "t#{_1}"."id" = (SELECT 1 FROM x WHERE y)) }.join(" ")
    text = %(SELECT #{columns} FROM "posts" #{joins} WHERE "posts"."slug" = ? AND \e[2J)
    serve { query "web", text, 0.002, LOAD, labels: _1 }
    assert_match(/  SELECT é0, .*\.\.\. FROM posts .*\.\.\. WHERE slug = \? AND \\x1B\[2J$/, summary)
    assert_includes summary("--show", "statements"), joins
  end

  def test_an_n_plus_one_is_put_on_the_loop
    serve do |labels|
      query "web", "SELECT * FROM posts", 0.001, LOAD, labels: labels
      query "web", AUTHOR, 0.001, [*LOOP, "Db#query db.rb:3"], times: 50, labels: labels.merge(part: "names")
    end
    finding = only_finding("repeated_queries")
    assert_equal ["Posts#names", 11, "Db#query"], [*finding["culprit"].values_at("function", "line"), finding["victim"]["function"]]
    assert_includes finding["evidence"], "50 times per request, mean 1.00 ms: #{AUTHOR}"
    assert_match(/includes/, finding["suggestion"])
    [[], %w[--method Posts#names], %w[--label part=names], ["--label", "endpoint=GET /posts"]].each do |filter|
      assert_equal ["GET /posts: 51 queries per request; 50 from Posts#names"], messages(*filter)
    end
  end

  def test_different_statements_transactions_batches_and_short_loops_are_no_n_plus_one
    batches = [*INDEX, "ActiveRecord::Batches#find_each #{RECORD}", "ActiveRecord::Batches#in_batches #{RECORD}"]
    sliced = [*INDEX, "Enumerable#each_slice", "Array#each", "block in Posts#index posts.rb:3"]
    serve(100) do |labels|
      9.times { query "web", "SELECT * FROM table_#{_1}", 0.001, LOOP, labels: labels }
      ["BEGIN", "COMMIT", "SAVEPOINT ..."].each { query "web", _1, 0.001, LOOP, times: 6, labels: labels }
      [batches, sliced].each { query "web", "SELECT * FROM posts LIMIT ?", 0.001, _1, times: 6, labels: labels }
      query "web", AUTHOR, 0.001, LOOP, times: 4, labels: labels.merge(part: "names")
    end
    [[], %w[--method Posts#names], %w[--label part=names]].each { assert_empty findings(*_1) }
  end

  def test_cold_requests_are_no_n_plus_one
    [1, 2, 3].each do |pid|
      serve(5, pid:) { |labels, number| query "web", AUTHOR, 0.001, LOOP, times: number.zero? ? 60 : 1, labels: labels }
    end
    serve(1, endpoint: "GET /once", pid: 4) { query "web", AUTHOR, 0.001, LOOP, times: 30, labels: _1 }
    assert_empty findings
  end

  def test_an_n_plus_one_in_some_requests_or_in_one_heavy_one
    serve(40) { |labels, number| query "web", AUTHOR, 0.001, LOOP, times: (number % 10 == 5) ? 25 : 1, labels: labels }
    assert_equal ["GET /posts: 25 queries per request from Posts#names, in 4 of 40 requests"], messages
    assert_equal [100, 0.1], findings.first.values_at("count", "seconds")
    afresh
    serve(1) { query "web", AUTHOR, 0.001, LOOP, times: 500, labels: _1 }
    assert_equal ["GET /posts: 500 queries per request; 500 from Posts#names"], messages
  end

  def test_the_advice_fits_the_statement
    {"INSERT INTO a VALUES (?)" => /insert_all/, "UPDATE a SET b = ?" => /update_all/, "DELETE FROM a" => /delete_all/,
     "SELECT COUNT(*) FROM a" => /counter cache/, "GET" => /MGET/}.each do |text, advice|
      afresh
      serve(3) do |labels|
        query "web", "SELECT 1 AS one FROM a", 0.002, LOOP, times: 6, labels: labels if text.start_with?("INSERT")
        query "web", text, 0.001, LOOP, times: 6, labels: labels, kind: (text == "GET") ? "redis" : "query"
      end
      assert_match advice, only_finding("repeated_queries")["suggestion"]
    end
  end

  def culprit_of(*stacks, times: 9)
    afresh
    serve { |labels| stacks.each_with_index { |frames, i| query "web", AUTHOR + " " * ((times > 1) ? i : 0), 0.001, frames, times:, labels: } }
    only_finding("repeated_queries")["culprit"].values_at("file", "line")
  end

  def test_the_line_to_change_in_each_kind_of_loop
    links = [*LOOP, "Text#links text.rb:21", "String#gsub!", "block in Text#links text.rb:22"]
    assert_equal ["/app/text.rb", 21], culprit_of(links)
    assert_equal ["/app/posts.rb", 11], culprit_of(links, LOOP), "the outer loop turns as often"
    assert_equal ["/app/config.ru", 5], culprit_of([INDEX[0], "block in <main> config.ru:5", "Array#map", "block (2 levels) in <main> config.ru:6"])
    assert_equal ["/app/posts.rb", 2], culprit_of([*INDEX, "ActionView::CollectionRenderer#collection_with_template #{RECORD}", "_post _post.erb:1"])
    assert_equal ["/app/node.rb", 3], culprit_of(*(2..8).map { [*INDEX, *["Node#root node.rb:3"] * _1] }, times: 1)
    driver = [MAIN, "Integer#times", "block in <main> app.rb:2", "Rbsight::Request.measure #{GEMS}/rbsight-1.0.0/request.rb:1"]
    assert_equal ["/app/posts.rb", 2], culprit_of([*driver, INDEX[1]])
  end

  def test_a_scripts_loop_outside_requests
    record do
      query :main, AUTHOR, 0.001, [MAIN, "Array#each", "block in <main> app.rb:2"], times: 5000
      query "poller", "SELECT * FROM jobs", 0.001, ["Poller#run poller.rb:2"], times: 5000
    end
    assert_equal [5000, 1], only_finding("repeated_queries").then { [_1["count"], _1["culprit"]["line"]] }
  end

  def test_version_1_needs_a_loop_and_calls_its_texts_examples
    serve do |labels|
      event :span, "web", name: "query", seconds: 0.01, count: 6, labels:, frames: LOAD, attributes: {text: AUTHOR}
      event :span, "web", name: "query", seconds: 0.01, count: 6, labels:, frames: LOOP, attributes: {text: "BEGIN"}
    end
    assert_empty findings
    assert_equal [[true, nil]], json["statements"].map { _1.values_at("text_is_example", "max_seconds") }.uniq
    assert_includes summary, "such as #{AUTHOR}"
  end

  def test_a_slow_query_is_judged_against_its_own_endpoint
    serve(200) { query "web", AUTHOR, 0.005, LOAD, times: 4, labels: _1 }
    serve(3, endpoint: "GET /search", pid: 2) do |labels|
      %w[posts notes].each { query "web", "SELECT id FROM #{_1} WHERE body LIKE ?", 0.04, [*INDEX, "Search#scan search.rb:7"], labels: labels }
    end
    finding = only_finding("slow_query")
    assert_equal ["GET /search: 80% of its time is in slow queries from Search#scan", 0.24, 6], finding.values_at("message", "seconds", "count")
    assert_equal [finding["message"]], messages("--method", "Search#scan")
  end

  def test_a_query_that_waits_for_the_gvl_is_not_slow
    serve do |labels|
      query "web", AUTHOR, 0.101, LOAD, labels: labels, wait: false
      block "web", 0.001, [*LOAD, "IO#wait_readable"], labels: labels
      await_gvl "web", 0.1, [*LOAD, "IO#wait_readable"], labels: labels
    end
    refute_includes findings.map { _1["kind"] }, "slow_query"
  end

  def test_a_slow_query_is_found_on_a_crowded_machine
    serve(8) do |labels|
      query "web", AUTHOR, 0.3, LOAD, labels: labels, wait: false
      run "web", 0.06, LOAD, labels: labels
      run "web", 0.24, LOAD, activity: :starved, weight: 0, samples: 0, labels: labels
      run "web", 0.08, LOOP, activity: :starved, weight: 0, samples: 0, labels: labels
    end
    finding = only_finding("slow_query")
    assert_equal "GET /posts: 75% of its time is in a slow query from Posts#index", finding["message"]
    assert_includes finding["evidence"], "Waits for a CPU, 80% of the time, are left out"
  end

  def test_outside_requests_a_query_can_be_slow_and_a_blocking_redis_command_cannot
    record do
      query "fetcher", "BRPOP", 2, ["Jobs#next jobs.rb:2"], times: 5, kind: "redis"
      query :main, AUTHOR, 8, [MAIN, "Report#rows report.rb:4"]
    end
    assert_equal "Report#rows", only_finding("slow_query")["culprit"]["function"]
  end
end
