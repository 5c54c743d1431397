# frozen_string_literal: true

require "rails"
require_relative "active_job"
require_relative "rack"

module Rbsight
  # Has no initializer: one with `after:` or `before:` moves the application's own.
  class Railtie < Rails::Railtie
    config.rbsight = ActiveSupport::OrderedOptions.new

    config.after_initialize do
      Endpoint.follow_routers
      require_relative "redis" if defined?(::RedisClient)
      require_relative "net_http" if defined?(::Net::HTTP)
      require_relative "excon" if defined?(::Excon)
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
