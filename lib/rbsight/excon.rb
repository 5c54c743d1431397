# frozen_string_literal: true

require "excon"
require_relative "outbound"

module Rbsight
  class ExconMiddleware < Excon::Middleware::Base
    # A retry passes the same Hash as its parameters.
    def self.valid_parameter_keys = [:rbsight_started]

    def request_call(datum)
      datum[:rbsight_started] = Sampler.now if Sampler.running?
      super
    end

    def response_call(datum)
      finish(datum)
      super
    end

    def error_call(datum)
      finish(datum)
      super
    end

    private

    def finish(datum)
      started = datum.delete(:rbsight_started)
      Outbound.record(datum[:method], datum[:host], started) if started
    end
  end
end

# After the parser, which waits for the response, and before those that raise, retry or follow redirects.
Excon.defaults[:middlewares] = Excon.defaults[:middlewares].dup.then do |stack|
  stack.insert((stack.index(Excon::Middleware::ResponseParser) || -1) + 1, Rbsight::ExconMiddleware)
end
