# frozen_string_literal: true

require_relative "analysis_helper"

# The rules about calls and about CPU time, each on both sides of its limits.
class CausesTest < AnalysisTest
  LOOP = [MAIN, "Job#run job.rb:2", "Array#each", "block in Job#run job.rb:3"].freeze
  ITEM = [*LOOP, "Job#item job.rb:12"].freeze

  # The kind and the culprit of each finding in a scene of its own.
  def causes(**options, &)
    FileUtils.rm_f(path("a.rbsight"))
    record(**options, &)
    all_findings.map { [_1["kind"], _1["culprit"]["function"]].join(" ").strip }
  end

  def causes_of(frames, **fields) = causes { run :main, 10, frames, **fields }

  def test_a_hot_spot_has_most_of_a_busy_programs_time
    assert_equal ["hot_spot Job#item"], causes_of([*ITEM, "Digest::Base#update"])
    assert_empty(causes { 3.times { run :main, 3, [*LOOP, "Job#part#{_1} job.rb:#{_1 + 2}2"] } })
    assert_empty(causes { run :main, 1, ITEM })
    assert_empty causes_of([*ITEM, "Kernel#require", "<top (required)> big.rb:1"]).grep(/hot_spot/)
  end

  def test_a_script_that_hands_over_to_a_library_is_no_culprit
    frames = [MAIN, "Tool#run #{GEMS}/tool-1.0/lib/tool.rb:1"]
    found = causes do
      run :main, 6, frames
      collect :main, 4, frames
    end
    assert_equal ["gc_pressure"], found
  end

  def test_a_crowded_machine_hides_no_cause_and_is_none
    found = causes do
      run :main, 1, ITEM
      run :main, 9, ITEM, activity: :starved, weight: 0, samples: 0
    end
    assert_equal ["hot_spot Job#item"], found
  end

  def test_a_search_or_a_copy_in_a_loop
    [["Array#include?"], ["String#+"], ["Enumerable#find", "Array#each", "block in Job#item job.rb:12"], ["Array#sort"]].each do |calls|
      assert_equal ["quadratic Job#item"], causes_of([*ITEM, *calls]), calls.first
    end
    assert_equal ["quadratic Job#item"], causes_of(ITEM, name: "copy")
    appended = causes(seconds: 1) do
      run :main, 1, ITEM, name: "copy"
      event :paging, weight: 900_000_000, frames: ITEM
    end
    assert_empty appended.grep(/quadratic/)
    assert_equal ["hot_spot Job#item"], causes_of([*ITEM, "Enumerable#none?", "Range#each", "block in Job#item job.rb:12"])
    assert_equal ["hot_spot Job#score"], causes_of([*ITEM, "Array#select", "block in Job#item job.rb:12", "Job#score job.rb:22"])
    assert_equal ["hot_spot Job#run"], causes_of([*LOOP.first(2), "Array#sort"])
  end

  def test_the_more_specific_finding_stands
    found = causes do
      run :main, 6, [*ITEM, "Array#+"]
      collect :main, 4, [*ITEM, "Array#+"]
    end
    assert_equal ["quadratic Job#item"], found
  end

  def test_regexps_of_the_application_but_not_of_a_library
    assert_equal ["slow_regexp Job#item"], causes_of([*ITEM, "String#gsub"], name: "match")
    assert_equal ["slow_regexp Job#item"], causes_of([*ITEM, "Regexp.union"])
    assert_match(/compiling/, all_findings.first["message"])
    assert_equal ["hot_spot Job#item"], causes_of([*ITEM, "Lexer#lex #{GEMS}/lexer-1.0/lib/lexer.rb:1", "Regexp#match"])
  end

  def test_a_few_raises_do_not_explain_their_lines_time
    {2_000_000 => "exceptions", 5000 => "hot_spot"}.each do |count, kind|
      found = causes do
        run :main, 10, ITEM
        event :raise, count:, name: "KeyError", frames: ITEM
      end
      assert_equal ["#{kind} Job#item"], found
    end
  end

  def test_classes_that_change_after_warm_up_and_not_before
    [false, true].each do |late|
      found = causes do
        parts = [[2, [*ITEM, "Kernel#extend"]], *Array.new(4) { [2, [*LOOP, "Job#part#{_1} job.rb:#{_1 + 2}2"]] }]
        (late ? parts.reverse : parts).each { |seconds, frames| run :main, seconds, frames }
      end
      assert_equal late ? ["cache_invalidation Job#item"] : [], found
    end
  end

  def test_a_jit_that_keeps_patching_does_so_for_whoever_sets_constants
    found = causes do
      2.times { run :main, 5, ITEM, name: "protect" }
      event :constant, at: 8, count: 500, frames: [*LOOP, "Config.switch config.rb:3", "Module#const_set", "Module#const_added"]
    end
    assert_equal ["cache_invalidation Config.switch"], found
  end

  def test_a_slow_call_is_its_callers_where_others_are_quick
    found = causes do
      block :main, 9, [*ITEM, "Job#quote job.rb:22", "Api#get api.rb:3", "IO#gets"], count: 10
      block :main, 0.1, [*LOOP, "Job#zone job.rb:32", "Api#get api.rb:3", "IO#gets"], count: 10
    end
    assert_equal ["slow_call Job#quote"], found
  end

  def test_a_thread_that_writes_after_it_reads_is_a_server
    {2 => ["slow_call Line#talk"], 4 => []}.each do |line, wanted|
      found = causes do
        block :main, 9, [MAIN, "Line#talk line.rb:3", "IO#gets"], count: 20
        run :main, 0.01, [MAIN, "Line#talk line.rb:#{line}", "IO#write"], activity: :native
      end
      assert_equal wanted, found
    end
  end

  def test_subprocesses_and_sleeps_between_retries_are_in_the_table_of_waits
    assert_equal ["slow_call Job#item"], causes { block :main, 9, [*ITEM, "Open3.capture2 /usr/lib/ruby/3.1.0/open3.rb:1", "Thread#value"], count: 900 }
    assert_match(/^ +9\.00 s +900 +10\.0 ms +child  Job#item/, summary)
    found = causes do
      block :main, 9, [*ITEM, "Kernel#sleep"], count: 900
      event :raise, count: 900, name: "Busy", frames: [*ITEM, "Api#get api.rb:3"]
    end
    assert_equal ["slow_call Job#item"], found
    assert_match(/between retries.* sleep  Job#item/m, summary)
  end

  def test_a_hook_around_tests_has_only_its_own_sleeps_and_other_blocks_raises_are_no_retries
    hook = "block in <top (required)> a_spec.rb:5@4"
    record do
      request(:main, "slow") do |labels|
        block :main, 0.1, [hook, "Kernel#sleep"], labels: labels
        block :main, 2, [hook, "Example#run #{GEMS}/rspec-3.0/lib/example.rb:1", "block in <top (required)> a_spec.rb:12", "Kernel#sleep"], count: 2, labels: labels
      end
      event :raise, count: 2, name: "Unmet", frames: ["block in <top (required)> a_spec.rb:22"]
    end
    assert_equal [[2, 12]], all_findings.map { [_1["seconds"], _1["culprit"]["line"]] }
    refute_includes summary, "retries"
  end

  def test_a_required_files_sleep_is_not_called_nothing
    record { block :main, 9, [MAIN, "Kernel#require", "<top (required)> db.rb:3", "Kernel#sleep"] }
    assert_match(/9\.00 s goes to a wait for sleep in .*db\.rb:3/, summary)
  end

  def test_a_pace_is_no_finding_but_is_not_called_nothing
    assert_empty(causes { block :main, 9, [*LOOP, "Kernel#sleep"], count: 90 })
    assert_includes summary, "9.00 s goes to waits for sleep in Job#run"
    refute_includes summary, "Nothing stands out"
  end

  def test_a_connection_for_each_call_but_not_a_pool_that_is_filled_once
    connect = [*ITEM, "Api#open api.rb:2", "TCPSocket.new", "TCPSocket#initialize"]
    call = [*ITEM, "Api#get api.rb:12", "IO#gets"]
    found = causes do
      10.times do
        block :main, 0.6, connect, count: 50
        block :main, 0.4, call, count: 50
      end
    end
    assert_equal ["connection_churn Api#open"], found
    found = causes do
      10.times { block :main, 0.3, connect, count: 2 }
      block :main, 7, call, count: 5000
    end
    assert_empty found.grep(/churn/)
  end

  def test_a_queue_is_a_pool_unless_a_producer_feeds_it
    [false, true].each do |fed|
      found = causes do
        4.times do |i|
          block "w-#{i}", 5, ["block in <main> app.rb:5", "Lender#with lender.rb:2", "Thread::Queue#pop"], count: 100
          block "w-#{i}", 5, ["block in <main> app.rb:5", "Lender#with lender.rb:3", "Db#ask db.rb:2", "IO#gets"], count: 1000
        end
        fed ? block(:main, 10, [MAIN, "Kernel#sleep"], count: 400) : block(:main, 10, [MAIN, "Thread#join"], count: 4)
      end
      assert_equal fed ? [] : ["lock_contention Db#ask"], found
      assert_match(/4 threads wanted one, and 2 had one.* pool  Lender#with/m, summary) unless fed
    end
  end

  def test_threads_that_hold_each_other_up_in_many_methods_get_a_number
    found = causes do
      8.times do |i|
        frames = ["block in Pool#start pool.rb:3", "Job#part#{i} job.rb:#{i + 1}2"]
        run "w-#{i}", 1.25, frames
        block "w-#{i}", 1.25, [*frames, "IO#read"], count: 1000
        await_gvl "w-#{i}", 7.5, frames, count: 70, by: "w-#{i ^ 1}", by_frames: frames
      end
    end
    assert_equal ["gvl_contention Pool#start"], found
    assert_match(/none stands out\n.*Started in Pool#start.*\n.*run 2 threads in each process instead of 8/, summary)
  end

  def test_gc_without_a_culprit_gets_a_setting
    found = causes do
      order "property", "ruby", "3.2.2"
      8.times do |i|
        run :main, 0.75, [*LOOP, "Job#part#{i} job.rb:#{i + 1}2"]
        collect :main, 0.5, [*LOOP, "Job#part#{i} job.rb:#{i + 1}2"]
      end
      event :span, name: "gc", seconds: 4, count: 1, attributes: {cycle: 1, phase: "mark", cause: "newobj"}
      event :counter, nil, name: "heap_bytes", weight: 40_000_000
    end
    assert_equal ["gc_pressure"], found
    assert_match(/\ARUBY_GC_HEAP_INIT_SLOTS=4000000 .* 120 MB more/, all_findings.first["suggestion"])
  end

  def test_starvation_names_the_quota_the_processes_or_the_load
    {[1, 4, 500] => /quota is 0\.5 CPUs/, [8, 2, nil] => /8 processes wanted 8\.0 CPUs, and may run on 2/, [1, 4, nil] => /outside this recording/}
      .each do |(processes, cpus, quota), evidence|
      FileUtils.rm_f(path("a.rbsight"))
      processes.times do |i|
        record(pid: i + 1, seconds: 40) do
          {cpus:, cpu_quota: quota}.compact.each { |key, value| order "property", key, value }
          run :main, 16, ITEM
          run :main, 24, ITEM, activity: :starved, weight: 0, samples: 0
        end
      end
      assert_match evidence, only_finding("cpu_starvation")["evidence"].first
    end
    assert_equal %w[hot_spot cpu_starvation], all_findings.map { _1["kind"] }
  end

  def test_a_long_interpreted_run_gets_the_jit_last
    {"" => ["hot_spot Job#item", "jit"], "compiled" => ["hot_spot Job#item"]}.each do |name, wanted|
      found = causes(seconds: 20) do
        {jit: "yjit", engine: "signals"}.each { |key, value| order "property", key, value }
        run :main, 20, ITEM, name:
      end
      assert_equal wanted, found
    end
  end

  def test_an_n_plus_one_saves_the_librarys_time_too
    record do
      10.times do
        request("web", "GET /posts") do |labels|
          frames = [*ITEM, "Relation#load #{GEMS}/activerecord-7.1.0/lib/relation.rb:1"]
          query "web", "SELECT a FROM b", 0.001, frames, times: 50, labels: labels
          run "web", 0.15, frames, labels: labels
        end
      end
    end
    assert_equal [["repeated_queries", 2]], all_findings.map { _1.values_at("kind", "seconds") }
  end

  def test_a_full_summary_keeps_the_tables_that_explain_its_findings
    9.times do |pid|
      record(pid: pid + 1) do
        ("a".."j").each do |name|
          request(name, "GET /#{name}") do |labels|
            query name, "SELECT #{name}", 0.3, [MAIN, "Shop##{name} shop.rb:1"], labels: labels
            run name, 0.01, [MAIN, "Shop##{name} shop.rb:2", "C##{name}"], labels: labels
          end
        end
      end
    end
    assert_operator summary.lines.size, :<=, 44
    assert_match(/^1\. .*slow query.*SELECT a.*^More tables.*Threads/m, summary)
    assert_match(/^THREAD/, summary("--top", "8"))
  end
end
