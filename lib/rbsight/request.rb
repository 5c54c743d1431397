# frozen_string_literal: true

module Rbsight
  # What the integrations share: a request or a job is labelled, counted, and kept if it was slow.
  module Request
    class << self
      # Gives further labels for the request that is beginning, or nil.
      attr_accessor :context

      def open? = !Thread.current[:__rbsight_request__].nil?

      # One inside another, such as a job that is performed inline, is part of the outer one. `env` is a web
      # request's Rack environment, and `id` a job's.
      def measure(labels, env = nil, id = nil)
        thread = Thread.current
        return yield if !Sampler.running? || open? || thread.frozen?

        more = context&.call
        started = Sampler.now
        begin
          # The extension tells requests apart by the start that it finds in this variable.
          thread[:__rbsight_request__] = started
          Rbsight.label(more ? labels.merge(more) : labels) do
            Sampler.spent_since(started)
            yield
          ensure
            finish(labels, started, env, id)
          end
        ensure
          thread[:__rbsight_request__] = nil unless thread.frozen?
        end
      end

      private

      def finish(labels, started, env, id)
        finished = Sampler.now
        queued = env && Queueing.record(env, started)
        Sampler.span(Span::REQUEST, nil, 0, started, finished)
        slow = Slow.current
        return unless slow&.slow?(finished - started)

        id ||= env["action_dispatch.request_id"] || env["HTTP_X_REQUEST_ID"] if env
        slow.consider(labels, started, finished, id, queued)
      end
    end
  end
end
