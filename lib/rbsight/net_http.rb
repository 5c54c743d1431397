# frozen_string_literal: true

require "net/http"
require_relative "outbound"

module Rbsight
  # Not on Net::HTTP#request: libraries alias that, which recurses without end once a module is prepended to it.
  module CountedNetHTTP
    private

    def connect = Outbound.measure("CONNECT", address) { super }

    def transport_request(request) = Outbound.measure(request.method, address) { super }
  end
end

Net::HTTP.prepend(Rbsight::CountedNetHTTP)
