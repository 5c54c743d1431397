# frozen_string_literal: true

require_relative "harness"

module Bench
  # One profiled stretch, against an unprofiled one beside it. `running` is the CPU added while the work ran, as a
  # share of the work's own. `total` also has what was put off until the profiler stopped and wrote its file.
  Window = Struct.new(:running, :total, :start_seconds, :rate, :bytes, keyword_init: true)

  # Two ways to measure a small cost on a noisy machine. Whole runs differ by 20%, and prove nothing.
  # A `profiler` is one of Bench::Profilers, or anything else with start, stop, rate and bytes.
  module Methods
    USEFUL_STEP_NS = 1000

    class << self
      # Spins on the clock and counts only short steps as useful, so the machine's speed cancels out. It misses
      # the cache misses that a profiler causes. `place` takes a block, and calls it at some depth.
      def gap(profiler, seconds:, place:)
        before = cost_per_useful_second(place, seconds / 2)
        window = profiled(profiler, -> { spin_at(place, seconds) })
        after = cost_per_useful_second(place, seconds / 2)
        share(window, window[:value] * (before + after) / 2)
      end

      # Runs the block with the profiler on and off, in alternating order. Returns a Window for each pair.
      def pairs(profiler, count:, &work)
        Array.new(count) do |index|
          off = Bench.cpu_seconds(&work) if index.even?
          window = profiled(profiler, work)
          share(window, off || Bench.cpu_seconds(&work))
        end
      end

      # The scale at which a workload's `run` takes about `seconds`. It also warms the workload up.
      def scale_for(workload, seconds)
        0.05 * seconds / Array.new(3) { Bench.cpu_seconds { workload.run(0.05) } }.min
      end

      # Loads the profiler's code, and takes the page faults of its first use.
      def warm_up(profiler, &work)
        profiled(profiler, work)
      end

      private

      def spin(seconds)
        useful = 0
        last = Process.clock_gettime(Process::CLOCK_MONOTONIC, :nanosecond)
        deadline = last + (seconds * 1e9).to_i
        while last < deadline
          now = Process.clock_gettime(Process::CLOCK_MONOTONIC, :nanosecond)
          useful += now - last if now - last < USEFUL_STEP_NS
          last = now
        end
        useful / 1e9
      end

      def spin_at(place, seconds)
        useful = nil
        place.call { useful = spin(seconds) }
        useful
      end

      def cost_per_useful_second(place, seconds)
        useful = nil
        Bench.cpu_seconds { useful = spin_at(place, seconds) } / useful
      end

      def profiled(profiler, work)
        value = nil
        start = Bench.cpu_seconds { profiler.start }
        began = Bench.now
        running = Bench.cpu_seconds { value = work.call }
        seconds = Bench.now - began
        stop = Bench.cpu_seconds { profiler.stop }
        {value:, start:, running:, stop:, rate: profiler.rate(seconds), bytes: profiler.bytes}
      end

      def share(window, unprofiled)
        Window.new(running: window[:running] / unprofiled - 1, total: (window[:running] + window[:stop]) / unprofiled - 1,
          start_seconds: window[:start], **window.slice(:rate, :bytes))
      end
    end
  end
end
