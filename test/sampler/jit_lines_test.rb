# frozen_string_literal: true

require_relative "fixtures/timed_lines"
require_relative "sampler_helper"

class JitLinesTest < SamplerTest
  PROGRAM = %(require "#{FIXTURES}/timed_lines"; TimedLines.run(2.4, turns: 5_000_000))

  def test_lines_have_the_shares_that_the_program_measures
    skip "Ruby #{RUBY_VERSION} has no JIT" if jit_flags.empty?
    # Ruby 4.1's ZJIT leaves too few clues to a line.
    (jit_flags - (ruby_at_least?("4.1") ? ["--zjit"] : [])).each { assert_lines profile(PROGRAM, ruby: [_1]), _1 }
  end

  def test_lines_hold_under_invalidation_and_code_gc
    skip "only Ruby 3.3 and later free code on request" unless ruby_at_least?("3.3") && jit_flags.include?("--yjit")

    assert_lines profile("#{PROGRAM} { TimedLines.discard_code }", ruby: %w[--yjit --yjit-code-gc]), "code GC"
  end

  def test_samples_at_safepoints_have_lines
    skip "Ruby #{RUBY_VERSION} has no YJIT" unless jit_flags.include?("--yjit")

    assert_lines profile(PROGRAM, "-r", "1000", ruby: %w[--yjit]), "safepoints"
  end

  private

  def assert_lines(truth, what)
    seen = stacks("cpu", "--lines").each_with_object(Hash.new(0)) do |(frames, value), lines|
      frame = frames.grep(/\ATimedLines#mix\b/).first
      lines[frame[/:(\d+)\)/, 1].to_i] += value if frame
    end

    assert_empty seen.keys - [0, *TimedLines::LINES], what
    assert_operator seen[0], :<, seen.values.sum * 0.05, what
    truth.each do |line, seconds|
      assert_in_delta seconds / truth.values.sum, seen[line.to_i].fdiv(seen.values.sum), 0.03, "#{what}, line #{line}: #{seen}"
    end
  end
end
