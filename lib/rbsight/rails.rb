# frozen_string_literal: true

require "rails"
require_relative "active_job"
require_relative "rack"

module Rbsight
  # Has no initializer: one with `after:` or `before:` moves the application's own.
  class Railtie < Rails::Railtie
    config.rbsight = ActiveSupport::OrderedOptions.new

    # Rails tells the route's pattern from 7.1 on. Before, the action may come from the path itself.
    def self.route(request, controller, action)
      pattern = request.route_uri_pattern if request.respond_to?(:route_uri_pattern)
      return pattern if pattern

      known = controller.respond_to?(:action_methods) && controller.action_methods.include?(action.to_s)
      known ? "#{controller.controller_path}##{action}" : Endpoint::NO_ROUTE
    end

    config.after_initialize do
      ActionDispatch::Routing::RouteSet::Dispatcher.prepend(LabelledDispatch)
      ActiveSupport.on_load(:action_controller, run_once: true) { ActionController::Live.prepend(LabelledStream) }
      Endpoint.follow_routers
      require_relative "redis" if defined?(::RedisClient)
      require_relative "net_http" if defined?(::Net::HTTP)
      require_relative "excon" if defined?(::Excon)
    end
  end

  # A label must be in place before the work that it names, and here Rails has just chosen the route.
  module LabelledDispatch
    private

    def dispatch(controller, action, request, response)
      return super if !Sampler.running? || controller.include?(LabelledStream)

      Endpoint.measure(request.env, Railtie.route(request, controller, action)) { super(controller, action, request, response) }
    end
  end

  # ActionController::Live runs the action on another thread, which goes on after the first has answered.
  module LabelledStream
    private

    ruby2_keywords def process_action(*)
      Sampler.running? ? Endpoint.measure(request.env, Railtie.route(request, self.class, action_name)) { super } : super
    end
  end

  module ProfiledApplication
    def call(env)
      Queueing.note_arrival(env)
      super
    end

    # Behind all middleware, so that `permit` can look at the session.
    def endpoint
      permit = config.rbsight.permit
      permit ? Middleware.new(super, {route: false, permit: permit}) : super
    end
  end

  Rails::Application.prepend(ProfiledApplication)
end
