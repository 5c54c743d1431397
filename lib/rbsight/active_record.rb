# frozen_string_literal: true

require "active_support"
require "active_support/notifications"
require_relative "../rbsight"

module Rbsight
  # Counts Active Record's queries and Action View's templates. These subscribers take their own times: for a
  # block, Active Support would call Process.clock_gettime, which the program may have stubbed.
  module Notifications
    module Queries
      # As src/record/sql.h numbers them.
      UNKNOWN = 0
      DIALECTS = {"PostgreSQL" => 1, "PostGIS" => 1, "Mysql2" => 2, "Trilogy" => 2, "SQLite" => 3}.freeze
      REJECTED = 4

      class << self
        def start(_name, _id, _payload) = Sampler.push_start

        def finish(_name, _id, payload)
          started = Sampler.pop_start
          record(payload, started, Sampler.now) if started && Sampler.running?
        end

        # A query of load_async ran on another thread, and is told of when its result is used.
        def publish_event(event)
          return unless Sampler.running?

          finished = Sampler.now
          record(event.payload, finished - (event.duration * 1e6).clamp(0, finished).to_i, finished)
        end

        # Timeouts, deadlocks and broken constraints have subclasses of their own.
        def dialect(payload)
          error = payload[:exception_object]
          return REJECTED if error && defined?(ActiveRecord::StatementInvalid) && error.instance_of?(ActiveRecord::StatementInvalid)

          connection = payload[:connection]
          connection.respond_to?(:adapter_name) ? DIALECTS.fetch(connection.adapter_name, UNKNOWN) : UNKNOWN
        end

        private

        def record(payload, started, finished)
          return if !payload.is_a?(Hash) || payload[:cached] || payload[:name] == "SCHEMA"

          Sampler.span(Span::QUERY, payload[:sql], dialect(payload), started, finished)
        end
      end
    end

    module Views
      def self.start(_name, _id, _payload) = Sampler.push_start

      def self.finish(_name, _id, payload)
        started = Sampler.pop_start
        Sampler.span(Span::VIEW, payload[:identifier], 0, started, Sampler.now) if started && payload.is_a?(Hash)
      end
    end

    ActiveSupport::Notifications.subscribe("sql.active_record", Queries)
    %w[template partial collection layout].each { ActiveSupport::Notifications.subscribe("render_#{_1}.action_view", Views) }
  end
end
