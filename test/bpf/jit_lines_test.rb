# frozen_string_literal: true

require_relative "../sampler/fixtures/timed_lines"
require_relative "bpf_helper"

class BpfJitLinesTest < BpfTest
  LIST = File.join(ROOT, "build/test/programs/list_samples")
  TIMED_LINES = File.join(ROOT, "test/sampler/fixtures/timed_lines.rb")
  LINE_SHARES = File.join(__dir__, "fixtures/line_shares.rb")
  YJITS = %w[3.3.6 3.4.8 4.0.6].freeze

  def setup = bpf!

  # A Ruby that no package has is tested when it runs this file.
  own = (RUBY_VERSION >= "4.1" || RUBY_PLATFORM.start_with?("aarch64")) && defined?(RubyVM::YJIT)

  [*[*YJITS, *("system" if own)].map { [_1, "--yjit"] }, %w[4.0.6 --zjit]].each do |version, jit|
    define_method(:"test_lines_have_the_shares_that_the_program_measures_on_#{version}_#{jit[2..]}") do
      truth = record_truth(version, jit, "-r", TIMED_LINES, "-e", "TimedLines.run(0.5, turns: 200_000)")
      counts = count_lines("TimedLines#mix")

      assert_empty counts.keys - [0, *TimedLines::LINES]
      assert_shares truth, counts
    end
  end

  YJITS.each do |version|
    define_method(:"test_lines_hold_under_invalidation_and_code_gc_on_#{version}") do
      truth = record_truth(version, "--yjit", "--yjit-code-gc", "-r", TIMED_LINES, "-e", <<~RUBY)
        TimedLines.run(0.5, turns: 100_000) { |round| TimedLines.discard_code if round % 30 == 10 }
      RUBY
      counts = count_lines("TimedLines#mix")

      assert_empty counts.keys - [0, *TimedLines::LINES]
      # Code that is freed before its samples are named tells no line.
      assert_shares truth, counts.except(0)
      assert_operator counts[0], :<, counts.values.sum / 2
    end
  end

  def test_lines_that_take_turns_every_few_nanoseconds_are_told_apart
    weights = record_truth(YJITS.last, "--yjit", "-r", LINE_SHARES, "-e", "LineShares.run(1.2)")

    assert_shares weights, count_lines("LineShares#blocks")
  end

  private

  # Returns what the program has told, by line.
  def record_truth(version, *arguments)
    result = rbsight!(*%w[record -q -o out.rbsight --engine bpf -r 10000 --], (version == "system") ? RUBY : other_ruby(version), *arguments)
    JSON.parse(result.out).transform_keys(&:to_i)
  end

  # Samples by line. Their weights would add noise, as the kernel's CPU clock moves only at its own ticks.
  def count_lines(method)
    capture!(LIST, "out.rbsight").out.each_line.with_object(Hash.new(0)) do |row, counts|
      line = row[/\t#{method}:(\d+)/, 1]
      counts[line.to_i] += row.to_i if line
    end
  end

  def assert_shares(truth, counts)
    working = counts.slice(*truth.keys).values.sum

    assert_operator working, :>, counts.values.sum * 0.95, counts.inspect
    truth.each do |line, part|
      assert_in_delta part.fdiv(truth.values.sum), counts[line].fdiv(working), 0.03, "line #{line}: #{counts} against #{truth}"
    end
  end
end
