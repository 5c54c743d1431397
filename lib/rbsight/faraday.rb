# frozen_string_literal: true

require "faraday"
require_relative "outbound"

module Rbsight
  # For adapters that are built on neither Net::HTTP nor Excon: `connection.request :rbsight`.
  class FaradayMiddleware < Faraday::Middleware
    def call(env) = Outbound.measure(env.method, env.url.host) { app.call(env) }
  end
end

Faraday::Request.register_middleware(rbsight: Rbsight::FaradayMiddleware)
