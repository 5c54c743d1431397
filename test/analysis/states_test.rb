# frozen_string_literal: true

require_relative "analysis_helper"

# What is derived from stacks: states, owners and threads' names.
class StatesTest < AnalysisTest
  JOB = "Job#perform job.rb:12"
  PARKED = "block in Puma::ThreadPool#spawn_thread #{GEMS}/puma-6.4.2/lib/puma/thread_pool.rb:140"
  CONDVAR = %w[Thread::ConditionVariable#wait Thread::Mutex#sleep].freeze
  BLOCKED = {
    [JOB, "Kernel#sleep"] => "idle",
    [JOB, "Thread::Queue#pop <internal:thread_sync>:18"] => "idle",
    [JOB, "Queue#pop", "(frames omitted)", "futex_wait [native]"] => "idle",
    [JOB, "Thread#join"] => "idle",
    [JOB, "TCPServer#accept"] => "idle",
    [JOB, "Thread::Mutex#synchronize"] => "lock",
    [JOB, "Monitor#enter"] => "lock",
    [JOB, *CONDVAR] => "lock",
    [MAIN, *CONDVAR] => "lock",
    [PARKED, *CONDVAR] => "idle",
    ["<main> /usr/local/bin/puma:25", PARKED, *CONDVAR] => "idle",
    [JOB, "Thread::Mutex#synchronize", "block in Job#perform job.rb:13", "IO#read"] => "io",
    [JOB, "IO.select"] => "io",
    [MAIN, "IO.select"] => "io",
    [PARKED, "IO.select"] => "idle",
    [PARKED, "IO#read"] => "io",
    [MAIN, "Puma::Cluster#run #{GEMS}/puma-6.4.2/lib/puma/cluster.rb:450", "IO#wait_readable"] => "idle",
    ["Puma::Cluster#run #{GEMS}/puma-6.4.2/lib/puma/cluster.rb:400", JOB, "IO#read"] => "io",
    ["block in Puma::Cluster::Worker#run #{GEMS}/puma-6.4.2/lib/puma/worker.rb:41", "IO#wait_readable"] => "idle",
    [JOB, "(unknown)"] => "unknown",
    [] => "unknown"
  }.freeze

  def test_a_blocked_threads_state_follows_from_its_stack
    record { BLOCKED.each_key { block(_1.inspect, 1, _1) } }
    assert_equal BLOCKED.to_h { |frames, state| [frames.inspect, {state => 1}] }, json["threads"].to_h { _1.values_at("name", "states") }
  end

  def test_the_other_states_are_the_activities
    record do
      run :main, 1, [JOB]
      run :main, 2, [JOB], activity: :native
      collect :main, 3, [JOB]
      await_gvl :main, 4, [JOB]
    end
    assert_equal({"ruby" => 1, "native" => 2, "gc" => 3, "gvl" => 4}, json["threads"].first["states"])
    refute_includes summary, "starved"
  end

  def test_a_thread_that_waits_for_a_cpu_is_starved
    record do
      run :main, 1, [JOB]
      event :time, at: 1, seconds: 3, activity: :starved, frames: [JOB]
    end
    assert_equal({"ruby" => 1, "starved" => 3}, json["threads"].first["states"])
    assert_equal({"starved" => 3}, json("--state", "starved")["threads"].first["states"])
    assert_match(/^THREAD +ruby native +gc starved +gvl.*\nmain +25% +- +- +75% /, summary)
    rbsight!("report", "a.rbsight", "-o", "a.pb.gz")
    assert_equal({"ruby" => 1, "starved" => 3}, report_json("a.pb.gz")["threads"].first["states"])
  end

  def test_owners
    files = {
      "app/models/post.rb" => "application",
      "/home/dev/gems/shop/lib/shop.rb" => "application",
      "#{GEMS}/net-http-0.4.1/lib/net/http.rb" => "gem net-http",
      "vendor/bundle/ruby/3.4.0/gems/nokogiri-1.16.0-x86_64-linux/lib/a.rb" => "gem nokogiri",
      "vendor/bundle/ruby/3.4.0/bundler/gems/active-kit-0a1b2c3d4e5f/lib/a.rb" => "gem active-kit",
      "/usr/lib/ruby/vendor_ruby/rack/lint.rb" => "gem rack",
      "/usr/lib/ruby/3.1.0/set.rb" => "ruby",
      "<internal:kernel>" => "ruby"
    }
    record { files.each_key { run(:main, 1, ["in #{_1} #{_1}:3"]) } }
    assert_equal files, json["methods"].to_h { [_1["function"].delete_prefix("in "), _1.values_at("owner", "gem").compact.join(" ")] }
  end

  def test_threads_without_names_are_called_after_what_made_them
    record do
      run :main, 1, [MAIN]
      run :gem, 1, ["start_thread [native]", PARKED, JOB]
      run :method, 1, ["block (2 levels) in Importer#start importer.rb:21"]
      run :script, 1, ["block in <main> app.rb:30"]
      run :unsampled, 1, []
    end
    assert_equal %w[main puma Importer#start app.rb:30 thread-5], json["threads"].map { _1["name"] }
  end
end
