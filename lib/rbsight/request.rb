# frozen_string_literal: true

module Rbsight
  # What the integrations share: a request or a job is labelled, counted, and kept if it was slow.
  module Request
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

      # The extension tells requests apart by the start that it finds in this variable.
      def count(thread, labels)
        started = Sampler.now
        begin
          thread[:__rbsight_request__] = started
          yield
        ensure
          thread[:__rbsight_request__] = nil unless thread.frozen?
          finished = Sampler.now
          Sampler.span(Span::REQUEST, nil, 0, started, finished)
          Slow.current&.consider(labels, started, finished)
        end
      end
    end
  end
end
