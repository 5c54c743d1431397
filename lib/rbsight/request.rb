# frozen_string_literal: true

module Rbsight
  # What the integrations share: a request or a job is labelled, counted, and kept if it was slow.
  module Request
    # The kinds of Sampler.span.
    REQUEST = 0
    QUERY = 1
    VIEW = 2

    class << self
      # Gives further labels for the request that is beginning, or nil.
      attr_accessor :context

      # One inside another, such as a job that is performed inline, is part of the outer one.
      def measure(labels, &block)
        thread = Thread.current
        return yield if !Sampler.running? || thread[:__rbsight_request__] || thread.frozen?

        more = context&.call
        Rbsight.label(more ? labels.merge(more) : labels) { count(thread, labels, &block) }
      end

      private

      def count(thread, labels)
        started = Process.clock_gettime(Process::CLOCK_MONOTONIC)
        begin
          thread[:__rbsight_request__] = true
          yield
        ensure
          thread[:__rbsight_request__] = false
          finished = Process.clock_gettime(Process::CLOCK_MONOTONIC)
          Sampler.span(REQUEST, nil, started, finished)
          Slow.current&.consider(labels, started, finished)
        end
      end
    end
  end
end
