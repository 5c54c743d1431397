# frozen_string_literal: true

require_relative "formats_helper"

class LiveTest < FormatsTest
  SCRIPT = <<~RUBY
    def spin
      started = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID)
      200_000.times { nil } until Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) > started + 0.3
    end
    Array.new(2) { Thread.new { spin } }.each(&:join)
  RUBY

  def test_the_exports_of_a_real_run_agree
    rbsight!("run", "-q", "--timeline", "-o", "live.rbsight", "--", RUBY, write_file("app.rb", SCRIPT))
    stacks = collapsed("live.rbsight")
    total_ms, spin_ms = [stacks.values.sum, total_under(stacks, "Object#spin")].map { _1 / 1000.0 }
    assert_operator spin_ms, :>, 300

    export = ->(format) { export(format, from: path("live.rbsight")) }
    assert_in_delta total_ms, JSON.load_file(export["firefox"])["threads"].sum { _1["samples"]["weight"].sum }, 1
    assert_in_delta total_ms, JSON.load_file(export["speedscope"])["profiles"].sum { _1["weights"].sum }.fdiv(MS), 1
    assert_in_delta total_ms, File.read(export["callgrind"])[/^totals: (\d+)/, 1].to_f / 1000, 1
    assert_in_delta spin_ms, go_pprof("-top", "-unit=ms", export["pprof"])[/([\d.]+)ms +\S+ +Object#spin$/, 1].to_f, 1
    packets = perfetto(export["perfetto"])
    assert_in_delta total_ms, packets.count { _1.one(:perf_sample) } * 4, 8
    assert packets.any? { _1.one(:track_event, :flow_ids) }, "no arrow from a holder of the GVL"
  end
end
