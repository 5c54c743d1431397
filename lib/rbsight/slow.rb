# frozen_string_literal: true

module Rbsight
  # Saves the profile of each request or job that takes too long. The extension keeps the latest events in memory.
  class Slow
    VARIABLES = {
      over: "RBSIGHT_SLOW", dir: nil, per_minute: "RBSIGHT_SLOW_PER_MINUTE", max_size: "RBSIGHT_MAX_SIZE", rate: "RBSIGHT_RATE",
      no_signals: "RBSIGHT_NO_SIGNALS"
    }.freeze
    private_constant :VARIABLES

    class << self
      attr_accessor :current

      def start(given)
        slow = new(Settings.new(given, VARIABLES))
        current&.stop
        self.current = slow.launch
      rescue => error
        Extension.tell("slow requests are not kept: #{error.message}")
      end

      private :new
    end

    # The absolute path of the directory.
    attr_reader :dir

    def initialize(settings)
      @over = settings.number(:over, 0..86_400, "seconds") || 1.0
      @dir = settings.path(:dir) || File.expand_path("slow", Continuous.current&.dir || Settings.variable("RBSIGHT_DIR") || "tmp/rbsight")
      @per_minute = (settings.number(:per_minute, 1..6000, "a number") || 6).to_i
      @max_size = settings.size(:max_size) || (100 << 20)
      @rate = (settings.number(:rate, 1..10_000, "a number") || 99).to_i
      @no_signals = settings.flag(:no_signals) || false
      @kept_at = []
    end

    def launch
      raise Error, Extension.problem unless Rbsight.available?

      @id = Sampler.subscribe_recent({dir: dir, max_size: @max_size}, {rate: @rate, timeline: true, no_signals: @no_signals})
      self
    end

    def stop
      Slow.current = nil if Slow.current.equal?(self)
      Sampler.unsubscribe(@id)
      nil
    end

    # Called on the thread that has just finished a request.
    def consider(labels, started, finished)
      Sampler.keep_slow(labels.values.first.to_s.b.delete("\0"), started) if finished - started >= @over * 1e9 && admit(finished)
    end

    private

    def admit(now)
      @kept_at.reject! { |time| now - time >= 60e9 }
      @kept_at.size < @per_minute && @kept_at.push(now).any?
    end
  end
end
