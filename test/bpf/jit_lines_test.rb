# frozen_string_literal: true

require_relative "fixtures/line_shares"
require_relative "bpf_helper"

# The kernel samples often enough to tell lines apart that take turns every few nanoseconds.
class BpfJitLinesTest < BpfTest
  LIST = File.join(ROOT, "build/test/programs/list_samples")
  YJITS = %w[3.3.6 3.4.8 4.0.6].freeze

  def setup = bpf!

  [*YJITS.map { [_1, "--yjit"] }, %w[4.0.6 --zjit]].each do |version, jit|
    define_method(:"test_lines_have_their_shares_on_#{version}_#{jit[2..]}") do
      counts = count_lines(version, jit, "LineShares.run(LineShares::KINDS.keys, 1)")

      LineShares::KINDS.each_key { assert_shares counts.fetch(_1.to_s), _1 }
    end
  end

  # Each round has the code compiled anew, at addresses that other code has had.
  YJITS.each do |version|
    define_method(:"test_lines_hold_under_invalidation_and_code_gc_on_#{version}") do
      counts = count_lines(version, "--yjit", "--yjit-code-gc", <<~RUBY)
        rounds = 0
        LineShares.run(%i[calls elements] * 4, 0.25) do
          LineShares.define_callees if (rounds += 1) % 20 == 5
          RubyVM::YJIT.code_gc if rounds % 40 == 10
        end
        abort "no code was freed" if RubyVM::YJIT.runtime_stats[:code_gc_count] == 0
      RUBY

      %w[calls elements].each do |kind|
        assert_empty counts.fetch(kind).keys - [0, *LineShares::LINES]
        # Code that is freed before its samples are named tells no line.
        assert_shares counts.fetch(kind).except(0), kind
        assert_operator counts.fetch(kind)[0], :<, counts.fetch(kind).values.sum / 2
      end
    end
  end

  private

  # Samples by method and line. Their weights would add noise, as the kernel's CPU clock moves only at its own ticks.
  def count_lines(version, *flags, code)
    recording = record_command(other_ruby(version), *flags, "-r", File.join(__dir__, "fixtures/line_shares.rb"), "-e", code,
      options: %w[--engine bpf -r 10000])
    capture!(LIST, recording).out.each_line.with_object({}) do |row, counts|
      kind, line = row.match(/\tLineShares#(#{LineShares::KINDS.keys.join("|")}):(\d+)/o)&.captures
      (counts[kind] ||= Hash.new(0))[line.to_i] += row.to_i if kind
    end
  end

  def assert_shares(counts, kind)
    working = counts.slice(*LineShares::WEIGHTS.keys).values.sum

    assert_operator working, :>, counts.values.sum * 0.95, "#{kind}: #{counts}"
    LineShares::WEIGHTS.each do |line, weight|
      assert_in_delta weight.fdiv(LineShares::WEIGHTS.values.sum), counts.fetch(line, 0).fdiv(working), 0.03, "#{kind}: #{counts}"
    end
  end
end
