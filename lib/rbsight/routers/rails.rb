# frozen_string_literal: true

require_relative "../on_demand"

module Rbsight
  module Routers
    module Rails
      # Rails tells the route's pattern from 7.1 on. Before, the action may come from the path itself.
      def self.route(request, controller, action)
        pattern = request.route_uri_pattern if request.respond_to?(:route_uri_pattern)
        return pattern if pattern

        known = controller.respond_to?(:action_methods) && controller.action_methods.include?(action.to_s)
        known ? "#{controller.controller_path}##{action}" : Endpoint::NO_ROUTE
      end

      private

      def dispatch(controller, action, request, response)
        return super if !Sampler.running? || controller.include?(Live)

        Endpoint.measure(request.env, Rails.route(request, controller, action)) { super(controller, action, request, response) }
      end
    end

    # ActionController::Live runs the action on another thread, which goes on after the first has answered.
    module Live
      private

      ruby2_keywords def process_action(*)
        return super unless Sampler.running?

        request.env[OnDemand::ENV_KEY]&.follow
        Endpoint.measure(request.env, Rails.route(request, self.class, action_name)) { super }
      end
    end

    if defined?(::Rails::Application)
      hook(::ActionDispatch::Routing::RouteSet::Dispatcher, Rails)
      ActiveSupport.on_load(:action_controller, run_once: true) { ::ActionController::Live.prepend(Live) }
    end
  end
end
