# frozen_string_literal: true

require_relative "sampler_helper"

class ThreadsTest < SamplerTest
  SHARES = <<~RUBY
    def a = spin(10_000)
    def b = spin(10_000)
    def sleepy = sleep
    named_thread("sleeper") { sleepy }
    [named_thread("a") { 6000.times { a; Thread.pass if _1 % 50 == 0 } },
      named_thread("b") { 3000.times { b; sleep 0.001 if _1 % 50 == 0 } }].each(&:join)
  RUBY

  def check_shares(**options)
    profile(SHARES, **options)
    rows = report["threads"]
    assert_equal %w[a b main sleeper], rows.map { _1["name"] }.sort
    assert_in_delta 2.0 / 3, thread_row("a", rows)["cpu_seconds"] / rows.sum { _1["cpu_seconds"] }, 0.15
    assert_equal 0, total_under(stacks("wall", "--thread", "a"), /Object#(b|sleepy)\z/)
    assert_equal 0, total_under(stacks("wall", "--thread", "b"), /Object#(a|sleepy)\z/)
    assert_operator seconds(stacks("wall", "--thread", "sleeper"), "Object#sleepy"), :>, 0.1
    assert_lifetimes_add_up(rows)
  end

  def test_each_thread_has_its_own_stacks = check_shares

  def test_the_same_with_m_n_threads
    skip "M:N threads came in Ruby 3.3" unless ruby_at_least?("3.3")
    check_shares(env: {"RUBY_MN_THREADS" => "1"})
  end

  # A shared native thread can spin in Ruby's scheduler while another runs without the GVL.
  def test_an_m_n_thread_does_not_inherit_the_schedulers_cpu_time
    skip "M:N threads came in Ruby 3.3" unless ruby_at_least?("3.3")
    skip "Ruby 4.0 crashes on this program by itself" if ruby_at_least?("4.0")
    profile(<<~RUBY, env: {"RUBY_MN_THREADS" => "1"})
      5.times do
        burner = Thread.new { 10.times { Naive.burn_without_gvl(0.003) } }
        10.times { Thread.new { sleep }.tap { Thread.pass }.kill.join }
        burner.join
        Array.new(4) { Thread.new { Thread.pass } }.each(&:join)
      end
    RUBY
    report["threads"].each { assert_operator _1["cpu_seconds"], :<=, _1["seconds"] + 0.01, _1.inspect }
  end

  def test_threads_keep_their_names_however_they_end
    profile(<<~RUBY)
      Thread.report_on_exception = false
      30.times { |i| named_thread("done-\#{i}") { Thread.pass }.join }
      named_thread("raised") { burn(0.02); raise "no" }.then { _1.join rescue nil }
      named_thread("killed") { sleep }.tap { sleep 0.05 }.kill.join
      named_thread("frozen") { sleep 0.05; Thread.current.freeze; burn(0.02) }.join
      named_thread("old name") { sleep 0.05; Thread.current.name = "renamed"; burn(0.02) }.join
      GC.start
      sleep 0.5
    RUBY
    rows = report["threads"]
    assert_empty Array.new(30) { "done-#{_1}" } + %w[raised killed frozen renamed] - rows.map { _1["name"] }
    assert_operator thread_row("killed", rows)["seconds"], :<, thread_row("main", rows)["seconds"] - 0.4
  end

  def test_short_threads_end_when_they_do
    profile("2000.times { Thread.new { 1 }.join }")
    summary = report
    others = summary["threads"].reject { _1["name"] == "main" }
    assert_equal 2000, others.size
    assert_operator others.sum { _1["seconds"] }, :<, 2 * summary["seconds"]
    assert_match(/app\.rb:1/, others.first["name"])
    assert summary["processes"].first["finished"]
  end

  def test_threads_that_were_there_before_the_session
    truth = run_with_api(<<~RUBY)
      def parked = sleep
      def crunching = Naive.burn_without_gvl(0.01)
      def spinning = spin(1000)
      threads = %w[parked crunching spinning].map { |name| named_thread(name) { loop { send(name) } } }
      sleep 0.1
      Rbsight.profile(out: #{RECORDING.dump}) { timed(:all) { sleep 0.8 } }
      tell
    RUBY
    wall = stacks("wall")
    %w[parked crunching spinning].each { assert_close truth["all.wall"], seconds(wall, "Object##{_1}"), 0.2, what: _1 }
    assert_lifetimes_add_up
  end

  def test_ractors
    truth = profile(<<~RUBY)
      def simulate = Naive.burn_with_gvl(0.001)
      def lookup = sleep(0.01)
      ractors = [Ractor.new(name: "heavy") { 600.times { simulate } }, Ractor.new(name: "light") { 40.times { lookup } }]
      ractors.each { _1.respond_to?(:value) ? _1.value : _1.take }
      Thread.pass until Ractor.count == 1
      ractors.clear
      3.times { GC.start }
      tell(count: GC.count)
    RUBY
    rows = report["threads"].to_h { [_1["ractor"], _1] }
    assert_equal [nil, "heavy", "light"], rows.keys.sort_by(&:to_s)
    assert_close 0.6, seconds(stacks, "Object#simulate"), 0.25
    assert_operator rows["light"]["states"]["idle"], :>, 0.3
    assert_includes 3..truth["count"], report["gc"]["runs"]
  end

  def test_ractors_that_come_and_go_during_gc
    profile(<<~RUBY, "-r", "1000")
      20.times do
        value_of_only(Ractor.new { 40_000.times.map(&:to_s).size })
        GC.start
      end
    RUBY
    assert_operator report["gc"]["runs"], :>=, 15
  end

  # Their Threads land in the heap's last pages, which compaction empties and protects.
  def test_ractors_that_start_just_before_a_compaction
    skip "from Ruby 3.3 on, hooks announce every thread" if ruby_at_least?("3.3")
    truth = profile(<<~RUBY)
      answers = Array.new(40) do
        GC.disable
        (GC.stat(:heap_free_slots) + 20_000).times { Object.new }
        neighbours = Array.new(4) { [Array.new(2000) { Object.new }, Ractor.new { Ractor.receive }] }
        GC.enable
        GC.compact
        neighbours.sum { |_, ractor| ractor.send(1).take }.tap { Thread.pass until Ractor.count == 1 }
      end
      tell(answers: answers.sum)
    RUBY
    assert_equal 160, truth["answers"]
  end

  def test_time_that_fibers_spend_suspended
    truth = profile(<<~RUBY, "--fibers")
      def suspended(name) = wall_now.then { Fiber.yield; TRUTH[name] += wall_now - _1 }
      def long = suspended("long")
      def short = suspended("short")
      fibers = Array.new(10) { Fiber.new { 5.times { long } } }
      6.times { fibers.each(&:resume); sleep 0.03 }
      quick = Fiber.new { 2000.times { short } }
      2001.times { quick.resume; burn(0.0001) }
      tell
    RUBY
    found = stacks("fiber-wait")
    truth.each { |name, value| assert_close value, seconds(found, "Object##{name}"), 0.05, what: name }
    assert_equal 0, total_under(found, "Fiber#resume")
    assert_lifetimes_add_up
  end

  def test_a_fiber_has_not_waited_before_its_first_switch
    truth = run_with_api(<<~RUBY)
      def hop(name) = Fiber.current.then { |back| timed(name) { Fiber.new { sleep 0.02; back.transfer }.transfer } }
      def in_old_thread = hop(:in_old_thread)
      def in_new_thread = hop(:in_new_thread)
      def asleep = Fiber.yield
      sleeper = Fiber.new { asleep }.tap(&:resume)
      Rbsight.profile(out: #{RECORDING.dump}, fibers: true) do
        sleep 0.3
        in_old_thread
        Thread.new { in_new_thread }.join
        sleeper.resume
      end
      tell
    RUBY
    found = stacks("fiber-wait")
    %w[in_old_thread in_new_thread].each { assert_includes 0.015..truth["#{_1}.wall"], seconds(found, "Object##{_1}"), _1 }
    assert_operator seconds(found, "Object#asleep"), :>=, 0.3
  end

  def test_labels_follow_fibers_at_the_instant_of_the_sample
    [[], ["--no-signals"]].each do |options|
      profile(<<~RUBY, *options)
        def red = burn(0.001)
        def blue = burn(0.001)
        def plain = burn(0.001)
        fibers = %w[red blue].map do |color|
          Fiber.new { Rbsight.label(color: color, app: "x") { loop { send(color); Fiber.yield } } }
        end
        200.times { fibers.each(&:resume); plain }
      RUBY
      {"red" => /#(blue|plain)/, "blue" => /#(red|plain)/}.each do |color, others|
        found = stacks("cpu", "--label", "color=#{color}", "--label", "app=x")
        assert_operator seconds(found, "Object##{color}"), :>, 0.05
        assert_equal seconds(stacks, "Object##{color}").round(3), seconds(found, "Object##{color}").round(3)
        assert_equal 0, total_under(found, others)
      end
      assert_equal 0, total_under(stacks, /Rbsight/) - total_under(stacks, /Rbsight::(Sampler|Session|Autostart)|module:Rbsight/)
    end
  end

  def test_labels_nest_cover_waits_and_outlive_an_exception
    truth = profile(<<~RUBY)
      def inner = sleep(0.2)
      def outer = sleep(0.2)
      value = Rbsight.label(job: :mail, step: 1) do
        (Rbsight.label(step: 2) { inner; raise "no" } rescue nil)
        outer
        42
      end
      sleep 0.1
      tell(value: value, keys: Thread.current.keys)
    RUBY
    assert_equal({"value" => 42, "keys" => []}, truth.merge("keys" => truth["keys"].grep(/rbsight/)))
    {"1" => "Object#outer", "2" => "Object#inner"}.each do |step, method|
      found = stacks("wall", "--label", "job=mail", "--label", "step=#{step}")
      assert_operator seconds(found, method), :>, 0.18
      assert_close seconds(found, method), found.values.sum / 1e6
    end
  end
end
