# frozen_string_literal: true

require "sidekiq"
require_relative "../rbsight"

module Rbsight
  # Labels and counts each job. One of Active Job's goes by its own class.
  class SidekiqMiddleware
    def call(_instance, job, _queue, &block)
      Request.measure({job: job["wrapped"] || job["class"]}, nil, job["jid"], &block)
    end
  end
end

require_relative "redis" if defined?(RedisClient)
Sidekiq.configure_server do |config|
  config.server_middleware { |chain| chain.prepend(Rbsight::SidekiqMiddleware) }
end
Rbsight::Continuous.start_from_environment
