# frozen_string_literal: true

require_relative "harness"

module Bench
  # rbsight and its peers behind one interface. Make one inside Bench.isolated: that loads its library. Each
  # writes its cheapest file when it stops. Options besides `hz:` go to the profiler as they are.
  #
  # Those with a choice sample by the wall clock, since CPU timers fire no faster than the kernel's tick.
  module Profilers
    class Base
      FILE = "profile.out"

      def self.version = Bench.gem_version(*self::GEMS)

      def initialize(hz:, **options)
        require self.class::GEMS.last
        @hz = hz
        @options = options
      end

      # Samples a second that the last run, of `seconds`, really took; nil for a tracer.
      def rate(seconds) = samples&./(seconds)

      def bytes = File.size(FILE)

      private

      def interval_us = 1_000_000 / @hz
    end

    class Ours < Base
      GEMS = %w[rbsight].freeze

      def self.version = IO.popen([RBSIGHT, "--version"], &:read).split.last

      def start
        raise Failure, Rbsight::Extension.problem unless Rbsight.available?

        @session = Rbsight.start(out: FILE, rate: @hz, **@options)
      end

      def stop = @session.stop

      def rate(_seconds) = Bench.report_json(FILE).fetch("actual_rate")
    end

    class RperfPeer < Base
      GEMS = %w[rperf].freeze

      def start = Rperf.start(frequency: @hz, mode: :cpu, inherit: false, **@options)

      def stop = Rperf.save(FILE, @data = Rperf.stop, format: :collapsed)

      def samples = @data[:sampling_count]
    end

    class StackprofPeer < Base
      GEMS = %w[stackprof].freeze

      # Without `raw` it keeps no stacks.
      def start = StackProf.start(mode: :wall, interval: interval_us, raw: true, **@options)

      def stop
        StackProf.stop
        File.binwrite(FILE, Marshal.dump(@data = StackProf.results))
      end

      def samples = @data[:samples]
    end

    class VernierPeer < Base
      GEMS = %w[vernier].freeze

      def start = Vernier.start_profile(interval: interval_us, out: FILE, **@options)

      def stop = @result = Vernier.stop_profile

      def samples = @result.main_thread[:weights].sum
    end

    class Pf2Peer < Base
      # Its extconf.rb needs a gem that it does not depend on.
      GEMS = %w[mini_portile2 pf2].freeze

      def start = Pf2.start(interval_ms: interval_us / 1000, time_mode: :wall, **@options)

      def stop = File.binwrite(FILE, Marshal.dump(@data = Pf2.stop))

      def samples = @data[:collected_sample_count]
    end

    class GvlTracingPeer < Base
      GEMS = %w[gvl-tracing].freeze

      def start = GvlTracing.start(FILE, **@options)

      def stop = GvlTracing.stop

      def samples = nil
    end

    BY_NAME = {
      "rbsight" => Ours, "rperf" => RperfPeer, "stackprof" => StackprofPeer, "vernier" => VernierPeer,
      "pf2" => Pf2Peer, "gvl-tracing" => GvlTracingPeer
    }.freeze
  end
end
