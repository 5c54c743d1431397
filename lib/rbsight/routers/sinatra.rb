# frozen_string_literal: true

module Rbsight
  module Routers
    module Sinatra
      private

      # "sinatra.route" is the request's method and the pattern.
      def route_eval
        route = env["sinatra.route"] if Sampler.running?
        route ? Endpoint.measure(env, route.byteslice(route.index(" ") + 1..)) { super() } : super
      end
    end

    hook(::Sinatra::Base, Sinatra) if defined?(::Sinatra::Base)
  end
end
