# frozen_string_literal: true

require "active_support"
require "active_support/notifications"
require_relative "../rbsight"

module Rbsight
  # Counts Active Record's queries by call site, and puts them and Action View's templates on the timeline.
  module Notifications
    ActiveSupport::Notifications.monotonic_subscribe("sql.active_record") do |_name, started, finished, _id, payload|
      Sampler.span(Request::QUERY, payload[:sql], started, finished) if Sampler.running? && !payload[:cached] && payload[:name] != "SCHEMA"
    end

    %w[template partial collection layout].each do |kind|
      ActiveSupport::Notifications.monotonic_subscribe("render_#{kind}.action_view") do |_name, started, finished, _id, payload|
        Sampler.span(Request::VIEW, payload[:identifier], started, finished) if Sampler.running?
      end
    end
  end
end
