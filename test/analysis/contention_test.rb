# frozen_string_literal: true

require_relative "analysis_helper"

# The rules for the GVL, locks and GC, each on both sides of its limits.
class ContentionTest < AnalysisTest
  HOG = ["Export#rows export.rb:12", "Array#each", "block in Export#rows export.rb:14", "Csv#line #{GEMS}/csv-3.0/lib/csv.rb:1"].freeze
  QUERY = ["Api#query api.rb:5", "IO#read"].freeze
  CONDVAR = %w[Thread::ConditionVariable#wait Thread::Mutex#sleep].freeze

  def test_gvl_contention_names_the_holder
    record do
      run "exporter", 10, HOG
      3.times do |i|
        await_gvl "web-#{i}", 9, QUERY, count: 90, by: "exporter", by_frames: HOG
        block "web-#{i}", 1, QUERY, count: 90
      end
    end
    finding = only_finding("gvl_contention")
    assert_equal "web-* (3 threads) waited for the GVL 90% of their busy time: 270 waits, mean 100 ms", finding["message"]
    assert_equal [27, 270], finding.values_at("seconds", "count")
    assert_equal({"thread" => "exporter", "function" => "Export#rows", "file" => "/app/export.rb", "line" => 14}, finding["culprit"])
    assert_equal "Export#rows", findings("--thread", "web-1").first["culprit"]["function"]
  end

  def test_without_causes_the_holder_is_whoever_ran
    record do
      run "exporter", 10, HOG
      await_gvl "web", 9, QUERY, count: 90
    end
    assert_equal "Export#rows", only_finding("gvl_contention")["culprit"]["function"]
  end

  def test_waiting_for_a_cpu_and_waiting_housekeepers_are_no_contention
    record do
      run "web", 0.3, QUERY
      await_gvl "web", 3, QUERY, count: 900
    end
    record(pid: 2) do
      run :main, 10, HOG
      await_gvl "reaper", 5, ["Reaper#run #{GEMS}/puma-6.0/lib/reaper.rb:1"], count: 50, by: :main, by_frames: HOG
    end
    assert_empty findings
  end

  def test_lock_contention_names_the_owner_once_for_all_the_ways_in
    slow = ["Bank#audit bank.rb:30", "Mutex#synchronize", "block in Bank#audit bank.rb:31", "Bank#upload bank.rb:41", "IO#write"]
    record do
      block "auditor", 10, slow
      block "teller-1", 6, ["Bank#deposit bank.rb:10", "Mutex#synchronize"], count: 20, by: "auditor", by_frames: slow, lock: 1
      block "teller-2", 3, ["Bank#withdraw bank.rb:20", "Mutex#synchronize"], count: 10, by: "auditor", by_frames: slow, lock: 1
    end
    finding = only_finding("lock_contention")
    assert_equal [9, 30, "Bank#upload", "Bank#deposit"], [*finding.values_at("seconds", "count"), finding["culprit"]["function"], finding["victim"]["function"]]
  end

  def test_a_deadlock_hides_no_lock_whose_method_has_part_of_its_name
    stuck = ["Bank#transfer_all bank.rb:10", "Mutex#synchronize"]
    record do
      block "a", 10, stuck, lock: 1, by: "b", by_frames: stuck
      block "b", 10, stuck, lock: 2, by: "a", by_frames: stuck
      block "teller", 8, ["Bank#transfer bank.rb:20", "Mutex#synchronize"], count: 9
    end
    assert_equal [%w[deadlock Bank#transfer_all], %w[lock_contention Bank#transfer]], findings.map { [_1["kind"], _1["culprit"]["function"]] }
  end

  def test_a_join_with_the_lock_that_the_helper_needs_is_a_deadlock_if_it_never_ends
    joining = ["Kiln#fire kiln.rb:2", "Mutex#synchronize", "Kiln#unload kiln.rb:12", "Thread#join"]
    {10 => "deadlock", 5 => "lock_contention"}.each do |seconds, kind|
      FileUtils.rm_f(path("a.rbsight"))
      record do
        block "owner", seconds, joining
        block "helper", seconds, ["block in Kiln#unload kiln.rb:12", "Mutex#synchronize"], lock: 1, by: "owner", by_frames: joining
      end
      only_finding(kind)
    end
  end

  def test_a_pool_on_a_condition_variable
    with = "ConnectionPool#with #{GEMS}/connection_pool-2.4.1/lib/connection_pool.rb:108"
    pop = "ConnectionPool::TimedStack#pop #{GEMS}/connection_pool-2.4.1/lib/timed_stack.rb:74"
    record do
      block "job-0", 10, ["Charge#perform charge.rb:2", with, "block in Charge#perform charge.rb:3", "Charge#call_gateway charge.rb:11", "IO#read"]
      block "other", 10, ["Poller#run poller.rb:2", "IO#read"]
      (1..3).each { block "job-#{_1}", 9, ["Lookup#perform lookup.rb:2", with, pop, *CONDVAR], count: 30 }
    end
    finding = only_finding("lock_contention")
    assert_includes finding["message"], "job-* (3 threads) waited for a pool in Lookup#perform"
    assert_equal "Charge#call_gateway", finding["culprit"]["function"]
  end

  def test_filters_that_select_a_pools_waiters_leave_its_holder
    record do
      block "job", 10, ["Pool#with pool.rb:5", "Job#upload job.rb:2", "IO#write"]
      block "web", 9, ["Api#show api.rb:2", "Pool#with pool.rb:3", *CONDVAR], count: 30, labels: {endpoint: "show"}
    end
    [%w[--thread web], %w[--label endpoint=show], %w[--method Api#show], %w[--state lock]].each do |filter|
      assert_equal ["Job#upload"], findings(*filter).map { _1["culprit"]["function"] }, filter.first
    end
  end

  def test_a_pool_without_a_telling_name_counts_when_it_is_in_use
    record do
      block "job-0", 10, ["Gate#enter gate.rb:5", "Job#upload job.rb:2", "IO#write"]
      block "job-1", 9, ["Gate#enter gate.rb:3", *CONDVAR], count: 30
      run "job-2", 6, ["Gate#enter gate.rb:3", "Gate#wait gate.rb:13", *CONDVAR], activity: :starved, weight: 0, samples: 0
    end
    assert_equal "Job#upload", only_finding("lock_contention")["culprit"]["function"]
  end

  def test_workers_parked_on_their_own_queue_and_brief_lock_waits_are_no_contention
    record do
      block "worker-0", 10, ["Runner#run runner.rb:3", "Job#upload job.rb:2", "IO#write"]
      (1..3).each { block "worker-#{_1}", 10, ["Runner#run runner.rb:2", "JobQueue#pop queue.rb:4", *CONDVAR], count: 30 }
      block "watcher", 10, ["Watcher#watch watcher.rb:2", *CONDVAR]
      block "logger", 0.3, ["Log#write log.rb:2", "Mutex#synchronize"], count: 500
    end
    assert_empty findings
  end

  def test_a_timer_on_a_condition_variable_waits_for_no_pool
    record do
      block "flusher", 10, ["block in App#start app.rb:12", "Flusher#run flusher.rb:2", *CONDVAR], count: 100
      block :main, 10, [MAIN, "App#start app.rb:13", "App#work app.rb:32", "IO#read"]
      block "reader", 10, ["block in App#start app.rb:22", "App#work app.rb:32", "IO#read"]
      block "syncer", 4, ["Syncer#run syncer.rb:2", *CONDVAR], count: 40
      block "syncer", 6, ["Syncer#run syncer.rb:3", "Syncer#upload syncer.rb:12", "IO#write"], count: 40
    end
    assert_empty findings
  end

  def test_gc_pressure_names_where_collections_start_or_else_the_bytes
    append = ["Feed#append feed.rb:4", "String#*"]
    tags = ["Feed#tags feed.rb:3"]
    record do
      run :main, 6, append
      collect :main, 4, tags
    end
    assert_equal [4, "Feed#tags"], only_finding("gc_pressure").then { [_1["seconds"], _1["culprit"]["function"]] }
    record(pid: 2) do
      event :allocation, name: "String", weight: 990_000_000, count: 1000, frames: append
      event :allocation, name: "Array", weight: 10_000_000, count: 9000, frames: tags
    end
    assert_equal "Feed#append", only_finding("gc_pressure")["culprit"]["function"]
    assert_match(/99% of the 1\.00 GB allocated, mostly String, come from Feed#append.*\n.*60% of the CPU time.*\n.*90% of the objects come from Feed#tags/, summary)
  end

  def test_gc_pressure_counts_only_the_runs_whose_time_it_counts
    {1 => [4, 2], 2 => [0.3, 30]}.each do |pid, (seconds, runs)|
      record(pid:) do
        run :main, 10 - seconds, HOG
        collect :main, seconds, HOG
        runs.times { event :span, name: "gc", seconds: seconds / runs, count: 1, attributes: {cycle: _1} }
      end
    end
    assert_equal "GC took 40% of Ruby's CPU time in the worst processes: 4.00 s in 2 runs", only_finding("gc_pressure")["message"]
  end

  def test_gc_that_the_program_asks_for_blames_the_caller
    record do
      run :main, 6, HOG
      collect :main, 4, ["Batch#tidy batch.rb:3", "GC.start <internal:gc>:38"]
      event :span, name: "gc", seconds: 4, count: 1, attributes: {cycle: 1, cause: "method"}
      event :allocation, name: "String", weight: 1_000_000, count: 1000, frames: HOG
    end
    finding = only_finding("gc_pressure")
    assert_equal "Batch#tidy", finding["culprit"]["function"]
    assert_match(/triggered by GC\.start\z/, finding["message"])
    assert_match(/call GC\.start less/, finding["suggestion"])
  end

  def test_ordinary_gc_is_no_pressure
    record do
      run :main, 9.5, HOG
      collect :main, 0.5, HOG
    end
    assert_empty findings
  end

  def test_a_pause_in_which_the_os_ran_something_else_is_no_pressure
    record do
      run :main, 3, HOG
      event :time, at: 3, seconds: 7, activity: :gc, weight: 150_000_000, frames: HOG
    end
    assert_empty findings
  end

  def test_gc_gets_no_more_time_than_its_pauses_lasted
    record(seconds: 4) do
      run :main, 2, HOG
      collect :main, 2, HOG
      event :span, name: "gc", seconds: 0.2, count: 9
    end
    assert_empty findings
    assert_includes summary, "CPU 100%, GC 5%"
  end

  def test_gc_in_another_ractor_counts_without_its_pauses
    record(seconds: 4) do
      thread "feed", ractor: 2
      run "feed", 2, HOG
      collect "feed", 2, HOG
      event :span, name: "gc", seconds: 0.4, count: 1, attributes: {cycle: 1, cause: "capi"}
    end
    assert_equal "GC took 50% of Ruby's CPU time: 2.00 s", only_finding("gc_pressure")["message"]
    assert_includes summary, "CPU 100%, GC 50%"
    refute_includes summary, "1 run"
  end

  def test_gc_pressure_shows_on_a_crowded_machine
    record do
      event :time, seconds: 5, activity: :holding, weight: 300_000_000, frames: HOG
      event :time, at: 5, seconds: 5, activity: :gc, weight: 200_000_000, frames: HOG
    end
    assert_equal "GC took 40% of Ruby's CPU time: 200 ms", only_finding("gc_pressure")["message"]
  end

  def test_the_caller_of_a_locks_holder_is_named
    waiting = ["Log#write log.rb:5", "Mutex#synchronize"]
    record { block "web", 8, waiting, count: 9, lock: 1, by: "job", by_frames: [*waiting, "Log#flush log.rb:12", "Db#query db.rb:3"] }
    assert_equal "That was called from Log#flush", only_finding("lock_contention")["evidence"].last
  end

  def test_a_state_filter_makes_no_finding_of_a_small_share
    record do
      block "teller", 1.5, ["Bank#deposit bank.rb:10", "Mutex#synchronize"], count: 500
      block "teller", 8.5, QUERY, count: 5000
      block "teller-2", 0.1, ["Bank#deposit bank.rb:10", "Mutex#synchronize"]
      block "teller-2", 9.9, QUERY, count: 5000
      block "web", 4, ["Shop#show shop.rb:2", "Array#each", "block in Shop#show shop.rb:3", *QUERY], count: 400
      block "web", 6, ["Server#run server.rb:2", "Thread::Queue#pop"], count: 100
    end
    [[], %w[--state lock], %w[--state io]].each { assert_empty findings(*_1), _1.join(" ") }
  end

  def test_a_state_filter_keeps_the_findings_about_that_state_as_they_are
    record do
      run :main, 6, HOG
      collect :main, 4, HOG
      await_gvl "web", 3, QUERY, by: :main, by_frames: HOG
      block "web", 3, QUERY
    end
    assert_equal findings, findings("--state", "gc") + findings("--state", "gvl")
    assert_empty findings("--state", "io")
  end

  def test_findings_are_ranked_by_time_lost
    record do
      run :main, 6, HOG
      collect :main, 4, HOG
      await_gvl "web", 3, QUERY, by: :main, by_frames: HOG
      block "teller", 8, ["Bank#deposit bank.rb:10", "Mutex#synchronize"], count: 9
    end
    assert_equal %w[lock_contention gc_pressure gvl_contention], findings.map { _1["kind"] }
  end
end
