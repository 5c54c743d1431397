# frozen_string_literal: true

require "rails"
require_relative "active_job"
require_relative "rack"

module Rbsight
  # A label must be in place before the work that it names, and here Rails has just chosen the route.
  module LabelledDispatch
    def serve(request)
      Sampler.running? ? Request.measure(Railtie.labels(request)) { super(request) } : super
    end
  end

  class Railtie < Rails::Railtie
    config.rbsight = ActiveSupport::OrderedOptions.new

    # Rails tells the route's pattern from 7.1 on. Before, the controller may come from the path itself.
    def self.labels(request)
      pattern = request.route_uri_pattern if request.respond_to?(:route_uri_pattern)
      route = pattern&.delete_suffix("(.:format)") || request.path_parameters.values_at(:controller, :action).join("#")
      {endpoint: "#{request.get_header("REQUEST_METHOD")} #{route}"}
    end

    # Last in the stack, so that `permit` can look at the session.
    initializer "rbsight", after: :load_config_initializers, before: :build_middleware_stack do |app|
      require "action_dispatch"
      require "action_dispatch/routing/route_set"
      ActionDispatch::Routing::RouteSet::Dispatcher.prepend(LabelledDispatch)
      app.config.middleware.use(Middleware, {route: false, permit: app.config.rbsight.permit}) if app.config.rbsight.permit
    end
  end
end
