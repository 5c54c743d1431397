# frozen_string_literal: true

require_relative "vm_helper"

class VmThreadsTest < VmTest
  [*BUILDS, "aarch64"].each do |build|
    define_method(:"test_threads_locks_and_gc_on_#{build}") do
      with_fixture(build, "threads.rb") { assert_threads(_1) }
    end

    define_method(:"test_the_gvl_on_#{build}") do
      with_fixture(build, "threads.rb", "spin") do |target|
        # Each thread's role comes from a read of its own, so the GVL may change hands in between.
        wait_until("one holder and two waiters") do
          roles = dump(target)["threads"].reject { _1["gvl"].empty? }.map { [_1["name"][/\w+/], _1["gvl"]] }
          roles.sort == [%w[spinner holds], %w[spinner waits], %w[spinner waits]]
        end
      end
    end
  end

  BUILDS.each do |build|
    define_method(:"test_threads_after_fork_on_#{build}") do
      with_fixture(build, "threads.rb", "fork") { assert_threads(_1) }
    end
  end

  (VERSIONS.grep(/\A[34]/).map { [_1, "0"] } + [%w[aarch64 0], %w[3.3.6 1], %w[3.4.8 1], %w[4.0.6 1]]).each do |build, mn|
    define_method(:"test_ractors_on_#{build}#{"_with_mn_threads" if mn == "1"}") do
      with_fixture(build, "threads.rb", "ractor", env: {"RUBY_MN_THREADS" => mn}) do |target|
        threads = wait_until("the Ractor's threads") do
          threads_by_name(dump(target)).then { _1 if leaf(_1["also in ractor"]) == "Kernel#sleep" && leaf(_1["in ractor"]) == "Thread#join" }
        end
        inside, outside = threads.values.partition { _1["name"].end_with?("in ractor") }
        assert_equal [["side", 2]] * 2, inside.map { _1.values_at("ractor", "ractor_id") }
        assert_equal [["", 0]] * 5, outside.map { _1.values_at("ractor", "ractor_id") }
        assert_equal threads["mutex owner"]["address"], threads["mutex waiter"]["waits_for"]
      end
    end
  end

  %w[2.5.7 system 3.4.8 4.0.6 aarch64].each do |build|
    define_method(:"test_a_running_collector_is_seen_on_#{build}") do
      with_fixture(build, "collecting.rb") { |target| wait_until("a collection") { dump(target)["during_gc"] == 1 } }
    end
  end

  %w[2.5.7 system 3.3.6 4.0.2 4.0.6].each do |build|
    define_method(:"test_a_main_thread_with_only_c_frames_on_#{build}") do
      with_target(ruby_for(build), "-r", fixture("report.rb"), "-e", "announce({}); $stdin.each_line.next") do |target|
        wait_until("the fiber") { dump(target)["threads"][0]["frames"].map { _1["function"] } == %w[IO#each_line Enumerator#each] }
      end
    end
  end

  %w[system 3.3.6 4.0.6].each do |build|
    define_method(:"test_attaching_during_compaction_on_#{build}") do
      script = "announce({}); loop { GC.compact; sleep 0.01 }"
      with_target(ruby_for(build), "-r", fixture("report.rb"), "-e", script) do |target|
        10.times { assert_equal 1, dump(target)["threads"].size }
      end
    end
  end

  def test_a_version_that_is_none_cannot_be_forced
    with_fixture("system", "threads.rb") do |target|
      %w[3.10 2.4.9 new].each { assert_match(/--force-version takes/, run_dump(target, "force=#{_1}").err) }
    end
  end

  private

  def leaf(thread) = thread&.dig("frames", 0, "function")

  def assert_threads(target)
    report = wait_until("the main thread to block") do
      dump(target).then { |seen| seen if seen["threads"].all? { _1["released"] == 1 && _1["changed"] == 0 && _1["gvl"].empty? } }
    end
    assert_equal [target.facts["gc_count"], 0, 1], report.values_at("gc_count", "during_gc", "refreshed")
    threads = threads_by_name(report)
    assert_equal ["first", "monitor owner", "monitor waiter", "mutex owner", "mutex waiter"], threads.keys.sort
    assert_equal [[target.pid, "first"]], threads.values.select { _1["main"] == 1 }.map { _1.values_at("tid", "name") }
    assert_equal 5, (threads.values.map { _1["tid"].to_s } & Dir.children("/proc/#{target.pid}/task")).size
    %w[mutex monitor].each do |lock|
      assert_equal [threads["#{lock} owner"]["address"], 0], threads.values_at("#{lock} waiter", "#{lock} owner").map { _1["waits_for"] }
    end
    line = File.readlines(fixture("threads.rb")).index { _1.include?("mutex owner") } + 1
    assert_equal [fixture("threads.rb"), line], threads["mutex owner"].values_at("origin", "origin_line")
  end
end
