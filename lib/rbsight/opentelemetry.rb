# frozen_string_literal: true

require "opentelemetry"
require_relative "../rbsight"

module Rbsight
  # Puts trace_id and span_id on the samples taken while a sampled span is the current one.
  module Tracing
    def self.labels(span)
      return unless span && Sampler.running?

      context = span.context
      {trace_id: context.hex_trace_id, span_id: context.hex_span_id} if context.valid? && context.trace_flags.sampled?
    end

    module WithSpan
      def with_span(span)
        labels = Tracing.labels(span)
        labels ? Rbsight.label(labels) { super(span) } : super
      end
    end

    module WithCurrent
      def with_current(context)
        labels = Tracing.labels(OpenTelemetry::Trace.current_span(context))
        labels ? Rbsight.label(labels) { super(context) } : super
      end
    end

    OpenTelemetry::Trace.singleton_class.prepend(WithSpan)
    OpenTelemetry::Context.singleton_class.prepend(WithCurrent)
    # A server's span is often attached without a block.
    Request.context = -> { labels(OpenTelemetry::Trace.current_span) }
  end
end
