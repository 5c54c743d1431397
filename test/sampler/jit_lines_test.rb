# frozen_string_literal: true

require_relative "sampler_helper"

class JitLinesTest < SamplerTest
  # A loop on each line, whose time the program measures. The second calls a helper of the VM without saving its pc.
  PROGRAM = <<~RUBY
    def step(t) = (t * 31 + 7) % 1009
    def each_turn(n) = (i = 0; (yield i; i += 1) while i < n)
    def mix(n, numbers, table, clocks)
      t = 1
      clocks << cpu_now; i = 0; (t = (t * 31 + i) % 1009; i += 1) while i < n * 2
      clocks << cpu_now; i = 0; (t = numbers[numbers[t]]; i += 1) while i < n * 2
      clocks << cpu_now; i = 0; (t = step(t); i += 1) while i < n
      clocks << cpu_now; each_turn(n) { t = (t + _1) % 1009 }
      clocks << cpu_now; i = 0; (t = table[t]; i += 1) while i < n
      clocks << cpu_now; i = 0; (t = [t, i].first; i += 1) while i < n / 2
      clocks << cpu_now
    end
    numbers = Array.new(1009) { (_1 * 7 + 1) % 1009 }
    table = numbers.each_with_index.to_h
    truth = Hash.new(0)
    until truth.values.sum > 1.2
      upset if defined?(upset)
      ([2] * 40 << 5_000_000).each do |n|
        mix(n, numbers, table, []).each_cons(2).with_index(5) { |(from, to), line| truth[line] += to - from }
      end
    end
    tell truth
  RUBY
  METHOD_LINES = 3..12

  def test_lines_have_the_shares_that_the_program_measures
    skip "Ruby #{RUBY_VERSION} has no JIT" if jit_flags.empty?
    jit_flags.each { assert_lines profile(PROGRAM, ruby: [_1]), _1 }
  end

  def test_lines_hold_under_invalidation_and_code_gc
    skip "only Ruby 3.3 and later free code on request" unless ruby_at_least?("3.3") && jit_flags.include?("--yjit")
    upset = "def upset = (eval('def step(t) = (t * 31 + 7) % 1009'); RubyVM::YJIT.code_gc); "

    assert_lines profile(upset + PROGRAM, ruby: %w[--yjit --yjit-code-gc]), "code GC"
  end

  def test_samples_at_safepoints_have_lines
    skip "Ruby #{RUBY_VERSION} has no YJIT" unless jit_flags.include?("--yjit")

    assert_lines profile(PROGRAM, "-r", "1000", ruby: %w[--yjit]), "safepoints"
  end

  private

  def assert_lines(truth, what)
    seen = stacks("cpu", "--lines").each_with_object(Hash.new(0)) do |(frames, value), lines|
      frame = frames.grep(/\AObject#mix\b/).first
      lines[frame[/:(\d+)\)/, 1].to_i] += value if frame
    end

    assert_empty seen.keys - [0, *METHOD_LINES], what
    assert_operator seen[0], :<, seen.values.sum * 0.05, what
    truth.each do |line, seconds|
      assert_in_delta seconds / truth.values.sum, seen[line.to_i].fdiv(seen.values.sum), 0.03, "#{what}, line #{line}: #{seen}"
    end
  end
end
