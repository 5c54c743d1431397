# frozen_string_literal: true

require_relative "sampler_helper"

class NamesTest < SamplerTest
  ZOO = <<~RUBY
    module Audit
      def self.remember(&block) = [1].each_with_index(&block)
      def mixed = Audit.remember { 1.then { yield } }
    end
    class Api
      include Audit
      def rescued
        raise "no"
      rescue
        "x" =~ /x/
        mixed { yield }
      end
      define_method(:defined) { |&block| rescued(&block) }
    end
    Api.new.defined { burn(0.2); sleep 0.1 }
  RUBY
  NAMES = ["<main>", "Api#defined", "Api#rescued", "Audit#mixed", "Audit.remember", "Enumerable#each_with_index",
    "Array#each", "block in Audit#mixed", "Kernel#then", "block (2 levels) in Audit#mixed", "block in Api#rescued",
    "block in <main>"].freeze
  # Ruby's public API does not tell which method a block has become.
  PUBLIC_NAMES = NAMES.map { _1.sub("Api#defined", "block in <class:Api>") }.freeze

  def check_zoo(names = NAMES)
    assert_equal names + ["Object#burn"], stacks.max_by(&:last).first.first(NAMES.size + 1)
    assert_equal names + ["Kernel#sleep"], stacks("wall", "--state", "idle").max_by(&:last).first if gvl_hooks?
    assert_match(/\AApi#rescued \(.*app\.rb:11\)/, stacks("cpu", "--lines").max_by(&:last).first[2])
  end

  def test_frames_are_named_as_ruby_3_4_names_them
    profile(ZOO)
    check_zoo
    assert_equal "signals", report["processes"].first["engine"]
  end

  def test_the_same_without_signals
    profile(ZOO, "--no-signals")
    check_zoo
    assert_equal "safepoints", report["processes"].first["engine"]
  end

  def test_the_same_where_the_vm_cannot_be_read
    run_with_api(<<~RUBY.chomp + "; #{ZOO}")
      Naive.forbid_reading_memory; Rbsight.start(out: #{RECORDING.dump}); named_thread("helper") { sleep 0.05; burn(0.05) }
    RUBY
    check_zoo(PUBLIC_NAMES)
    assert_match(/public API alone/, report["notes"].join)
    assert_equal %w[helper main], report["threads"].map { _1["name"] }.sort
    assert_lifetimes_add_up
  end

  def test_there_a_thread_that_ends_just_before_the_stop_gets_no_time_after_its_end
    run_with_api(<<~RUBY)
      Naive.forbid_reading_memory
      Rbsight.profile(out: #{RECORDING.dump}) { named_thread("brief") { burn(0.002) }.join; sleep 0.03 }
    RUBY
    assert_equal 2, report["threads"].size
    assert_lifetimes_add_up
  end

  def test_there_a_thread_that_ends_just_before_a_flush_gets_none_either
    run_with_api(<<~RUBY)
      Naive.forbid_reading_memory
      Rbsight.profile(out: #{RECORDING.dump}) { 150.times { named_thread("brief") { sleep 0.01 }.join } }
    RUBY
    assert_lifetimes_add_up
  end

  def test_deep_stacks_keep_their_root_and_leaf
    [[], [FORBID, "errno", "process_vm_readv"]].each do |wrapper|
      profile("def down(n) = n.zero? ? (burn(0.2); sleep 1.2) : down(n - 1)\ndef top = down(5000)\ntop", wrapper: wrapper)
      # Ruby 3.1 has no hooks, so only its layout tells of waits.
      seen = [stacks, *([stacks("wall", "--state", "idle")] if wrapper.empty? || ruby_at_least?("3.2"))]
      seen.map { _1.max_by(&:last).first }.each do |frames|
        assert_equal ["<main>", "Object#top", "Object#down"], frames.first(3)
        assert_equal 1, frames.count("(frames omitted)")
        refute_empty frames.last(3) & %w[Object#burn Kernel#sleep]
      end
    end
  end

  def test_names_in_any_encoding
    profile(<<~'RUBY')
      def 計算🙂 = burn(0.1)
      eval("def caf\xE9 = burn(0.1)".dup.force_encoding("ISO-8859-1"), nil, "\xFF.rb".b)
      Thread.current.name = "bad\xFF\e[2J".b
      計算🙂
      Rbsight.label("\xFE".b => "a\0b") { send("caf\xE9".dup.force_encoding("ISO-8859-1")) }
    RUBY
    assert_operator seconds(stacks, "Object#計算🙂"), :>, 0.05
    assert_operator seconds(stacks, 'Object#caf\xE9'), :>, 0.05
    assert_equal ["bad\\xFF\e[2J"], report["threads"].map { _1["name"] }
    refute_includes rbsight!("report", RECORDING).out, "\e[2J"
  end

  # Each generated method calls only the leaf of its own number, so a stale name shows as a mismatch.
  CHURN = <<~RUBY
    GC.auto_compact = true
    10.times { |i| Object.class_eval("def leaf\#{i} = spin(3000)") }
    deadline = cpu_now + 0.7
    Array.new(2) do
      Thread.new do
        n = 0
        while cpu_now < 0.7
          i = (n += 1) % 10
          Class.new { class_eval("def made\#{i} = [1].each { leaf\#{i}; Naive.burn_without_gvl(0.0001) }") }.new.send("made\#{i}")
          GC.compact if n % 150 == 0
          GC.start if n % 150 == 70
        end
      end
    end.each(&:join)
  RUBY

  def test_names_stay_right_under_eval_gc_and_compaction
    [[], [FORBID, "errno", "process_vm_readv"]].each do |wrapper|
      profile(CHURN, "-r", "1000", wrapper: wrapper)
      pairs = stacks.keys.filter_map { |frames| frames.grep(/(made|leaf)\d/).map { _1[-1] } if frames.any?(/leaf/) }
      assert_operator pairs.size, :>=, 5
      assert_empty pairs.reject { _1.size == 3 && _1.uniq.size == 1 }
      assert_operator total_under(stacks, "(unknown)"), :<=, stacks.values.sum / 100
    end
  end

  def test_the_catalog_starts_afresh_without_losing_names
    profile(<<~RUBY, "-r", "1000")
      def left(n, seed) = n.zero? ? spin(20_000) : seed[n % 60].zero? ? left(n - 1, seed) : right(n - 1, seed)
      def right(n, seed) = n.zero? ? spin(20_000) : seed[n % 60].zero? ? left(n - 1, seed) : right(n - 1, seed)
      def parked = sleep
      named_thread("parked") { parked }
      left(900, rand(1 << 60)) while cpu_now < 1.2
      sleep 1.2
      burn(0.1)
    RUBY
    assert_operator File.binread(path(RECORDING)).scan(/\x89RBSIGHT.{8}(.{8})/mn).uniq.size, :>, 1
    wall = stacks("wall", "--thread", "parked")
    assert_close wall.values.sum / 1e6, seconds(wall, "Object#parked"), 0.1, slack: 0.15
    assert_equal [{}, 2], report.then { [_1["losses"], _1["threads"].size] }
  end
end
