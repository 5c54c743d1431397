# frozen_string_literal: true

module Rbsight
  # The wait between a proxy, which writes its time of day into X-Request-Start, and the application.
  module Queueing
    HEADER = "HTTP_X_REQUEST_START"
    ARRIVED = "rbsight.arrived"
    # The header may come from a client, or from a clock that is wrong.
    LONGEST_NS = 600 * 1_000_000_000

    class << self
      # For the outermost layer to call, so that the middleware's time is no part of the wait.
      def note_arrival(env)
        env[ARRIVED] ||= Sampler.now if Sampler.running? && env.key?(HEADER) && !env.frozen?
      end

      # Called under the request's labels. Returns the wait in nanoseconds, or nil.
      def record(env, started)
        return unless (header = env[HEADER]).is_a?(String)

        arrived = env[ARRIVED] || started
        waited = Sampler.time_of_day - (Sampler.now - arrived) - nanoseconds(header)
        return unless waited.between?(-1_000_000_000, LONGEST_NS)

        # Puma tells for how many milliseconds it waited for the client's upload.
        waited = (waited - (env["puma.request_body_wait"].to_f * 1e6).to_i).clamp(0, arrived)
        Sampler.span(Span::QUEUE, nil, 0, arrived - waited, arrived)
        waited
      end

      private

      # Proxies write seconds, milliseconds, microseconds or nanoseconds, some after "t=". The size tells which.
      def nanoseconds(header)
        time = header.b.delete_prefix("t=").to_f
        return 0 unless time.between?(1e9, 1e19)

        time *= 1000 while time < 1e17
        time.to_i
      end
    end
  end
end
