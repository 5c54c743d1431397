# frozen_string_literal: true

require_relative "sampler_helper"

# The profiler holds an object only from its sample until it is named.
class RetentionTest < SamplerTest
  # A pause lets the collector name what is waiting, however crowded the machine.
  COUNT = <<~RUBY
    def alive
      counts = Array.new(100).map do
        GC.start
        count = yield
        break [count] if count < 5
        sleep 0.1
        count
      end
      counts.last
    end
  RUBY

  DECORATED = <<~RUBY
    module Decorator; def work = burn(0.004); end
    class Doc; end
    150.times { Doc.new.extend(Decorator).work }
    tell(alive: alive { ObjectSpace.each_object(Doc).count })
  RUBY

  def test_a_receiver_is_not_kept_through_its_singleton_class
    [[], %w[--heap]].each do |options|
      assert_operator profile(COUNT + DECORATED, *options)["alive"], :<, 5
      assert_close 0.6, seconds(stacks, "Decorator#work")
    end
  end

  def test_nor_in_continuous_mode_or_through_the_public_api
    ["Rbsight.continuous(dir: 'periods')", "Naive.forbid_reading_memory; Rbsight.start"].each do |start|
      assert_operator run_with_api("#{start}; #{COUNT}#{DECORATED}")["alive"], :<, 5, start
    end
  end

  def test_a_closure_is_not_kept_through_its_method
    truth = profile(COUNT + <<~RUBY)
      class Doc; end
      150.times { doc = Doc.new; Class.new { define_method(:go) { burn(0.004) && doc } }.new.go }
      tell(alive: alive { ObjectSpace.each_object(Doc).count })
    RUBY
    assert_operator truth["alive"], :<, 5
  end

  def test_evaluated_code_is_not_kept
    truth = profile(COUNT + <<~RUBY)
      require "objspace"
      code = -> { ObjectSpace.count_imemo_objects[:imemo_iseq] }
      GC.start
      before = code.call
      150.times { eval("burn(0.004)") }
      tell(alive: alive { code.call - before })
    RUBY
    assert_operator truth["alive"], :<, 5
  end

  def test_code_that_takes_the_place_of_dead_code_has_its_own_name
    ["", "Naive.forbid_reading_memory"].each do |sandbox|
      run_with_api(<<~RUBY)
        #{sandbox}
        def first = yield
        def second = yield
        Rbsight.profile(out: #{RECORDING.dump}) do
          60.times do |i|
            name = i.even? ? "first" : "second"
            send(name) { eval("burn(0.008)", nil, "\#{name}.rb") }
            GC.start(full_mark: i % 7 == 0)
          end
        end
      RUBY
      files = stacks("cpu", "--lines").keys.map { |frames| frames.join.scan(/Object#(first|second)|(first|second)\.rb/).flatten.compact.uniq }
      assert_equal [%w[first], %w[second]], files.reject(&:empty?).uniq.sort
    end
  end

  def test_a_thread_that_has_ended_dies_in_the_next_gc_and_keeps_its_name
    skip "on Ruby 3.1, only a poll finds that a thread has ended" unless gvl_hooks?
    truth = profile(<<~RUBY)
      left = Array.new(5) do |round|
        40.times { |i| named_thread("\#{round} \#{i}") { Thread.pass }.join }
        GC.start
        ObjectSpace.each_object(Thread).count
      end
      tell(left: left.max)
    RUBY
    assert_operator truth["left"], :<, 8
    assert_equal 200, report["threads"].map { _1["name"] }.grep(/\A\d \d+\z/).uniq.size
  end

  def test_dropped_recordings_hold_no_descriptor
    truth = run_with_api(<<~RUBY)
      GC.disable
      Process.setrlimit(:NOFILE, 64)
      recordings = Array.new(100) { Rbsight.profile { spin(1000) } }
      tell(errors: recordings.filter_map(&:error), summary: recordings.first.summary)
    RUBY
    assert_empty truth["errors"]
    assert_match(/1 process, 1 thread/, truth["summary"])
  end

  def test_places_outlive_an_edition_of_the_names
    run_with_api(<<~RUBY)
      def keeper = Array.new(300) { Object.allocate }
      def sleeper = sleep
      Rbsight.profile(out: #{RECORDING.dump}, heap: true, alloc: 1, threads: [Thread.current, named_thread("asleep") { sleeper }]) do
        sleep 0.05
        $kept = keeper
        3.times do |round|
          Thread.new { 7000.times { |i| Rbsight.request(**(1..8).to_h { ["k\#{_1}".to_sym, "\#{round} \#{i} \#{_1}"] }) {} } }.join
          Rbsight.profile {}
        end
      end
    RUBY
    assert_operator total_under(stacks("heap-objects"), "Object#keeper"), :>=, 300
    assert_close thread_row("asleep")["seconds"], seconds(stacks("wall"), "Object#sleeper"), slack: 0.1
  end
end
