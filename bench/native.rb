#!/usr/bin/env ruby
# frozen_string_literal: true

# What native frames cost beside pf2's, how many stacks are whole, and how soon a crash is reported.

require_relative "support/command_line"
require_relative "support/methods"
require_relative "support/profilers"

class NativeBench
  CASES = {
    "cost" => "a sample of cpu_deep's stack at 250 Hz",
    "rdoc" => "RDoc under YJIT: stacks that reach their root",
    "crash" => "what a report adds to the time from a crash to the exit"
  }.freeze
  OPTIONS = {rounds: [5, "Processes for each figure"], seconds: [2.0, "Length of a window of the gap method"]}.freeze
  PROFILERS = {
    "rbsight --native" => ["rbsight", {native: true}], "rbsight" => ["rbsight", {}], "pf2" => ["pf2", {}]
  }.freeze
  FIELDS = {running: "while running", total: "with stop and write"}.freeze

  def initialize(rounds:, seconds:)
    @rounds = rounds
    @seconds = seconds
  end

  private

  def cost
    pf2 = Bench::Profilers::Pf2Peer.version
    puts "pf2 #{pf2}", "" if pf2
    profilers = pf2 ? PROFILERS : PROFILERS.except("pf2")
    Bench.workload("cpu_deep")
    results = Hash.new { |all, label| all[label] = [] }
    @rounds.times do |round|
      profilers.to_a.rotate(round).each { |label, (name, options)| results[label].concat(measure(label, name, options)) }
    end
    results.reject! { |_, runs| runs.empty? }
    abort "rbsight failed in every round" unless results.key?("rbsight --native")

    rows = results.map do |label, runs|
      [label, median(runs) { _1[:window].rate }.round, *FIELDS.keys.map { per_sample_us(runs, _1).round(1) },
        median(runs) { _1[:first_use] * 1e3 }.round]
    end
    Bench.table([["", "delivered Hz", *FIELDS.values.map { "µs a sample, #{_1}" }, "ms once, at first use"], *rows])
    return unless results.key?("pf2")

    puts
    FIELDS.each do |field, title|
      ours, theirs = results.values_at("rbsight --native", "pf2").map { per_sample_us(_1, field) }
      Bench.target("rbsight --native over pf2, #{title}", ours / theirs, 0.5)
    end
  end

  # Both read their debug information in a first short run, whose cost is shown apart.
  def measure(label, name, options)
    run = Bench.isolated do
      $stderr.reopen(File::NULL)
      profiler = Bench::Profilers::BY_NAME.fetch(name).new(hz: 250, **options)
      first = Bench::Methods.gap(profiler, seconds: 0.1, place: CpuDeep.method(:at_depth))
      {first_use: first.total * 0.1 + first.start_seconds,
       window: Bench::Methods.gap(profiler, seconds: @seconds, place: CpuDeep.method(:at_depth))}
    end
    [run]
  rescue Bench::Failure => error
    puts "#{label} failed once: #{error.message}"
    []
  end

  def median(runs, &block) = Bench::Estimate.of(runs.map(&block)).value

  def per_sample_us(runs, field) = median(runs) { _1[:window][field] / _1[:window].rate * 1e6 }

  def rdoc
    sources = %w[net optparse.rb erb.rb pp.rb uri fileutils.rb].map { File.join(RbConfig::CONFIG["rubylibdir"], _1) }
    shares = %w[run record].to_h do |way|
      Dir.mktmpdir("rbsight-bench") do |directory|
        system(Bench::RBSIGHT, way, "-q", "--native", "-r", "500", "-o", "rdoc.rbsight", "--", RbConfig.ruby, "--yjit",
          "-rrdoc/rdoc", "-e", "RDoc::RDoc.new.document(ARGV)", "--", "-q", "-o", "doc", *sources,
          chdir: directory, out: File::NULL, err: File::NULL, exception: true)
        [way, cut_share(File.join(directory, "rdoc.rbsight"))]
      end
    end
    shares.each { |way, share| Bench.target("Percent of #{way}'s CPU time in stacks short of their root", share * 100, 1) }
  end

  def cut_share(recording)
    stacks = IO.popen([Bench::RBSIGHT, "report", recording, "-f", "collapsed"], &:readlines)
    stacks.reject! { _1.start_with?("(unsampled)") }
    whole = stacks.grep(/\A_start;/).grep_v(/\(frames omitted\)/)
    1 - whole.sum { _1[/\d+$/].to_i }.fdiv(stacks.sum { _1[/\d+$/].to_i })
  end

  def crash
    with, without = [true, false].map { |report| median(Array.new(@rounds) { seconds_to_die(report) }, &:itself) }
    Bench.target("Seconds, with 200 threads and a million objects", with - without, 2)
  end

  def seconds_to_die(report)
    Dir.mktmpdir("rbsight-bench") do |directory|
      program = <<~RUBY
        Rbsight.report_crashes(dir: ".") if #{report}
        kept = Array.new(1_000_000) { _1.to_s * 20 }
        Array.new(200) { Thread.new { CpuDeep.at_depth { sleep } } }.each { |thread| Thread.pass until thread.stop? }
        $stdout.syswrite(Process.clock_gettime(Process::CLOCK_MONOTONIC))
        Process.kill("SEGV", $$)
      RUBY
      crashed_at = IO.popen([RbConfig.ruby, "-I#{Bench::ROOT}/lib", "-rrbsight", "-r#{Bench::ROOT}/bench/workloads/cpu_deep",
        "-e", program], chdir: directory, err: File::NULL, rlimit_core: 0, &:read)
      abort "no report was written" if report && Dir.empty?(directory)
      Bench.now - Float(crashed_at)
    end
  end
end

Bench.main(NativeBench)
