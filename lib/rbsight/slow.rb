# frozen_string_literal: true

module Rbsight
  # Saves the profile of each request or job that takes too long. The extension keeps the latest events in memory.
  class Slow
    VARIABLES = {
      over: "RBSIGHT_SLOW", dir: nil, per_minute: "RBSIGHT_SLOW_PER_MINUTE", max_size: "RBSIGHT_MAX_SIZE", rate: "RBSIGHT_RATE",
      no_signals: "RBSIGHT_NO_SIGNALS"
    }.freeze
    MINUTE_NS = 60_000_000_000
    # While durations creep up, every request would otherwise displace another.
    SLOWER = 1.05
    # A client may choose it.
    ID = /\A[\w.:@=-]{1,64}\z/
    private_constant :VARIABLES, :MINUTE_NS, :SLOWER, :ID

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
      @durations = [] # of those kept in this minute, by place
      @minute_end = @seen = @kept = 0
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

    # How many slow requests have a file, and how many had to make way for slower ones or found no room.
    def stats
      {kept: @kept, dropped: @seen - @kept}
    end

    def slow?(duration) = duration >= @over * 1e9

    # Called on the thread that has just finished a slow request. Times are nanoseconds.
    def consider(labels, started, finished, id, queued)
      @seen += 1
      return unless (place = place_for(finished - started, finished))

      displaces = place < @durations.size
      @durations[place] = finished - started
      @kept += 1 unless displaces
      id = nil unless id.is_a?(String) && id.ascii_only? && ID.match?(id)
      name = (labels[:endpoint] || labels[:job] || labels[:test] || "request").to_s.b.delete("\0")
      saved = Sampler.keep_slow("#{name[0, 55]} #{id}", note(id, queued), started, place + 1, displaces)
      @kept -= 1 unless saved || displaces
    end

    private

    # A free place in this minute, or else that of the fastest.
    def place_for(duration, now)
      if now >= @minute_end
        @minute_end = now + MINUTE_NS
        @durations = []
      end
      return @durations.size if @durations.size < @per_minute

      fastest = @durations.min || 0
      @durations.index(fastest) if duration > fastest * SLOWER
    end

    def note(id, queued)
      dropped = @seen - @kept
      [
        ("Its id is #{id}." if id),
        ("It had waited #{queued / 1_000_000} ms in the queue." if queued),
        ("Slow requests that this process has dropped so far: #{dropped}." if dropped > 0)
      ].compact.join(" ")
    end
  end
end
