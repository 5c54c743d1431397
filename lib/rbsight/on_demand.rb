# frozen_string_literal: true

module Rbsight
  # The profile of one request, which takes the place of its answer.
  class OnDemand
    ENV_KEY = "rbsight.on_demand"
    # An event stream has no end.
    LONGEST_BODY_NS = 30_000_000_000
    HEADERS = {"content-type" => "text/html; charset=utf-8", "cache-control" => "no-store", "x-content-type-options" => "nosniff"}.freeze

    # What a body that streams writes to. Like a client, it hangs up at last.
    class Drain
      def initialize
        @deadline = Sampler.now + LONGEST_BODY_NS
        @closed = false
      end

      def overdue? = Sampler.now > @deadline

      def write(*chunks)
        raise IOError, "closed stream" if overdue?

        chunks.sum { |chunk| chunk.to_s.bytesize }
      end

      def <<(chunk) = tap { write(chunk) }

      def read(_length = nil, _buffer = nil) = nil

      def flush = self

      def close_read = nil

      def close
        @closed = true
        nil
      end
      alias_method :close_write, :close

      def closed? = @closed
    end

    def initialize
      @sessions = []
      @threads = []
      @finished = false
    end

    # Adds the current thread to the profile. Gives nil if it cannot be profiled.
    def follow
      return if @threads.include?(Thread.current)

      @threads << Thread.current
      session = Rbsight.start(rate: 1000, timeline: true, threads: [Thread.current])
      @sessions << session
      session.stop if @finished
      session
    rescue Error => error
      Extension.tell("a request runs unprofiled: #{error.message}")
    end

    # The block gives the request's own answer.
    def answer(env, &block)
      begin
        env[ENV_KEY] = self
        status, outcome = run(&block)
      ensure
        @finished = true
        recordings = @sessions.dup.map(&:stop)
      end
      page = Recording.join(recordings).render(:html, title: outcome)
      # Without a policy of its own, the answer would get the application's, which forbids the page's scripts.
      headers = {"content-security-policy" => page[/"Content-Security-Policy" content="(.*?)"/, 1].to_s, "x-rbsight-status" => status.to_s}
      [200, HEADERS.merge(headers), (env["REQUEST_METHOD"] == "HEAD") ? [] : [page]]
    end

    private

    def run
      status, headers, body = yield
      [status, "status #{status}#{", cut short" unless consume(headers, body)}"]
    rescue StandardError, ScriptError, SystemStackError => error
      # Not its message, which may quote the request.
      place = error.backtrace_locations&.first
      [500, "raised #{error.class}#{" at #{File.basename(place.path.to_s)}:#{place.lineno}" if place}"]
    end

    # Whether the body came to its end.
    def consume(headers, body)
      drain = Drain.new
      streamer = (headers && headers["rack.hijack"]) || (body unless body.respond_to?(:each))
      streamer ? streamer.call(drain) : body.each { |chunk| drain.write(chunk) }
      true
    rescue IOError
      drain&.overdue? ? false : raise
    ensure
      body.close if body.respond_to?(:close)
    end
  end
end
