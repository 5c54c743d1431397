# frozen_string_literal: true

module Rbsight
  module Routers
    module Grape
      def call(env)
        return super unless Sampler.running?

        # A parameter of that name would replace it.
        route = env.dig("grape.routing_args", :route_info)
        Endpoint.measure(env, (route.origin if route.respond_to?(:origin)) || Endpoint::NO_ROUTE) { super(env) }
      end
    end

    hook(::Grape::Endpoint, Grape) if defined?(::Grape::Endpoint)
  end
end
