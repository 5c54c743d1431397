# frozen_string_literal: true

require_relative "../rbsight"

module Rbsight
  # What the HTTP clients' integrations share. A call is known by its method and host, without path or credentials.
  module Outbound
    class << self
      # One client may be built on another, and only the outer one counts.
      def measure(method, host)
        thread = Thread.current
        return yield if !Sampler.running? || inside? || thread.frozen?

        begin
          thread[:__rbsight_outbound__] = true
          Span.time(Span::HTTP, text(method, host)) { yield } # standard:disable Style/ExplicitBlockArgument
        ensure
          thread[:__rbsight_outbound__] = nil unless thread.frozen?
        end
      end

      # For a client that tells of a start and a finish in separate calls.
      def record(method, host, started)
        Sampler.span(Span::HTTP, text(method, host), 0, started, Sampler.now) unless inside?
      end

      private

      def inside? = Thread.current[:__rbsight_outbound__]

      def text(method, host)
        name = host.to_s
        verb = Endpoint::METHODS[method] || Endpoint::METHODS.fetch(method.to_s.upcase, "(other)")
        "#{verb} #{(name.ascii_only? && name.match?(/\A[\w.:\[\]-]{1,255}\z/)) ? name : "(other)"}"
      end
    end
  end
end
