#!/usr/bin/env ruby
# frozen_string_literal: true

# How often memory_spike and native_growth are right, on programs whose answer is known.

require_relative "support/command_line"
require_relative "workloads/sizes"

class SizesBenchmark
  CASES = {"default" => "without a flag", "heap" => "with --heap"}.freeze
  OPTIONS = {rounds: [3, "Runs of each program"], programs: [Sizes::ANSWERS.keys.map(&:to_s), "Which to run"]}.freeze
  KINDS = %w[memory_spike native_growth].freeze

  def initialize(rounds:, programs:)
    @rounds, @programs = rounds, programs
  end

  def default = score

  def heap = score("--heap")

  private

  def score(*flags)
    rows = @programs.map do |name|
      answer = Sizes::ANSWERS.fetch(name.to_sym)
      [name, answer.first || "none", @rounds.times.count { findings_of(name, flags) == answer }]
    end
    Bench.table([["Program", "Finding", "Right, of #{@rounds}"], *rows])
    puts
    Bench.target("wrong runs", rows.sum { @rounds - _1.last }, 0)
  end

  def findings_of(name, flags)
    program = File.join(Bench::ROOT, "bench/workloads/sizes.rb")
    system(Bench::RBSIGHT, "run", "-q", "-o", "sizes.rbsight", *flags, "--", RbConfig.ruby, "-W0", program, name, exception: true)
    findings = Bench.report_json("sizes.rbsight")["findings"].select { KINDS.include?(_1["kind"]) }
    findings.flat_map { [_1["kind"], _1.dig("culprit", "function")] }
  end
end

Bench.main(SizesBenchmark)
