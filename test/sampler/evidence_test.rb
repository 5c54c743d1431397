# frozen_string_literal: true

require_relative "sampler_helper"

# What the sampler records for findings where no frame tells.
class EvidenceTest < SamplerTest
  # Runs `work` for so much CPU time.
  SPIN = <<~RUBY
    def cpu = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID)
    stop = cpu + 0.4
    10.times { work } while cpu < stop
  RUBY

  def yjit? = ruby_at_least?("3.3") && jit_flags.include?("--yjit")

  def first_finding(code)
    skip_if_portable("signals")
    @result = rbsight!("run", "-o", "a.rbsight", "--", RUBY, write_file("work.rb", code + SPIN))
    report_json("a.rbsight")["findings"].first
  end

  def test_raises_are_counted_and_reach_their_rescue_unchanged
    finding = first_finding(<<~'RUBY')
      $raised = 0
      def fail_deep(depth) = depth.zero? ? raise(KeyError, "gone") : fail_deep(depth - 1)
      def work
        fail_deep(20)
      rescue KeyError => error
        abort "changed" unless error.equal?($!) && error.cause.nil?
        $raised += 1
      end
      at_exit { warn "raised=#{$raised}" }
    RUBY
    assert_equal "exceptions", finding["kind"]
    assert_match(/fail_deep/, finding["culprit"]["function"])
    assert_match(/such as KeyError/, finding["evidence"].last)
    # An estimate, in which the last raises of a second stand for a sixteenth of them each.
    assert_includes 0.25..4, finding["count"] / Float(@result.err[/raised=(\d+)/, 1])
  end

  # Long enough for each half of the run to have its share of the samples.
  def test_whoever_sets_constants_is_seen_and_hooks_for_them_still_run
    skip_if_portable("signals")
    program = write_file("set.rb", <<~RUBY)
      $added = nil
      module Hook
        def const_added(name) = ($added = name; super)
      end
      module Config
        RATE = 0
        def self.switch(rate) = [remove_const(:RATE), const_set(:RATE, rate)]
      end
      def price(cents) = cents * Config::RATE
      def work = [Config.switch(rand(9)), price(1), price(2)]
      #{SPIN.sub("0.4", "1.2")}
      Module.prepend(Hook)
      LATE = 1
      p $added
    RUBY
    result = rbsight!("run", "-q", "-o", "a.rbsight", "--", RUBY, "-w", *("--yjit" if yjit?), program)
    assert_equal [ruby_at_least?("3.2") ? ":LATE\n" : "nil\n", ""], [result.out, result.err]
    finding = report_json("a.rbsight")["findings"].first
    assert_equal %w[cache_invalidation Config.switch], [finding["kind"], finding["culprit"]["function"]]
  end

  def test_a_constant_that_no_sample_meets_is_recorded
    skip_if_portable("signals")
    rbsight!("run", "-q", "--rate", "1", "-o", "a.rbsight", "--", RUBY, "-e", "def define_one = Object.const_set(:A, 1); define_one")
    assert_includes File.binread(path("a.rbsight")), "Module#const_added" if yjit?
  end

  def test_a_match_without_a_frame
    finding = first_finding(%(TEXT = "lorem ipsum " * 40 + "x"\ndef work = TEXT =~ /(\\w+)\\s.*\\1x$/\n))
    assert_match(/work takes .* matching regexps/, finding["message"])
  end

  def test_a_copy_without_a_frame
    skip_under_asan("its own memcpy")
    finding = first_finding(%(TEXT = "x" * 100_000\ndef work = 50.times { TEXT + "y" }\n))
    assert_match(/work takes .* copying/, finding["message"])
  end
end
