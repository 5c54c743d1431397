# frozen_string_literal: true

require_relative "../analysis/analysis_helper"
require_relative "random_profile"
require_relative "readers"

# On random profiles, with a random metric and filters, every format has the amounts that were put in.
# SEEDS=1..500 tries others.
class TotalsTest < AnalysisTest
  SEEDS = Range.new(*ENV.fetch("SEEDS", "1..22").split("..").map { Integer(_1) })

  SEEDS.each do |seed|
    define_method(:"test_seed_#{seed}") do
      @profile = RandomProfile.new(seed)
      @profile.pids.each { |pid| record(pid:, &@profile.script(pid)) }
      @stacks = @profile.expected_stacks
      refute_empty @stacks
      assert_stacks
      assert_methods
      assert_sums
    end
  end

  private

  def report(format, *options) = rbsight!("report", "a.rbsight", "-f", format, *@profile.options, *options).out.b

  def in_units(amounts, unit) = amounts.transform_values { (_1 * (@profile.time? ? unit : 1)).round }

  def assert_stacks
    {
      "collapsed" => in_units(Readers.collapsed(report("collapsed")), 1e3),
      "flamegraph" => Readers.flamegraph(report("flamegraph", "--flame-min-width", "0.0000001")),
      "firefox" => in_units(Readers.firefox(report("firefox")), 1e6),
      "speedscope" => Readers.speedscope(report("speedscope")),
      "pprof" => Readers.pprof(report("pprof")),
      "otlp" => Readers.otlp(report("otlp"), @profile.metric.sub("heap", "inuse").sub("bytes", "space").tr("-", "_")),
      "html" => Readers.html(report("html"), @profile.metric)
    }.each { |format, stacks| assert_equal @stacks, stacks, "#{format} #{@profile.options.join(" ")}" }
  end

  def by_method = @stacks.each_with_object(Hash.new(0)) { |(stack, value), sums| yield(stack).each { sums[_1] += value } }

  def assert_methods
    leaves = by_method { _1.last(1) }
    totals = by_method(&:uniq)
    own, inclusive = Readers.callgrind(report("callgrind")).map { in_units(_1, 1e3) }
    assert_equal [leaves, totals], [own, inclusive], "callgrind"
    assert_equal totals, in_units(JSON.parse(report("json"))["methods"].to_h { _1.values_at("function", "total") }, 1e9), "json"
    shares = report("summary-by-line").scan(/^ *([\d.]+)% +[\d.]+%  (\S+)/)
    leaves.each do |name, value|
      lines = shares.select { _2 == name }
      assert_in_delta 100.0 * value / @stacks.values.sum, lines.sum { Float(_1[0]) }, 0.051 * lines.size, "summary-by-line #{name}"
    end
    report("summary").scan(/^ *[\d.]+% +([\d.]+)%  (\S+)/).tap { refute_empty _1 }.each do |share, name|
      assert_in_delta 100.0 * totals.fetch(name) / @stacks.values.sum, Float(share), 0.051, "summary #{name}"
    end
  end

  # Perfetto's samples have one weight, so each thread may be off by half of it.
  def assert_sums
    each, count = Readers.perfetto(report("perfetto"))
    assert_in_delta @stacks.values.sum, each * count, each * @profile.thread_count / 2.0, "perfetto"
  end
end
