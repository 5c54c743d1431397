# frozen_string_literal: true

require_relative "../../rbsight"

module Rbsight
  module Testing
    # Makes a request of each test, and times its parts.
    module Timing
      module Fixtures
        def setup_fixtures(*) = Sampler.running? ? Span.time(Span::FIXTURES, nil) { super } : super
      end

      # A factory's associations are part of its time.
      module Factories
        def self.start(_name, _id, _payload)
          Thread.current[:__rbsight_factories__] = (Thread.current[:__rbsight_factories__] || 0) + 1
          Sampler.push_start
        end

        def self.finish(_name, _id, payload)
          started = Sampler.pop_start
          depth = Thread.current[:__rbsight_factories__] or return
          Thread.current[:__rbsight_factories__] = (depth - 1).nonzero?
          Sampler.span(Span::FACTORY, "#{payload[:strategy]} :#{payload[:name]}", 0, started, Sampler.now) if started && depth == 1
        end
      end

      @following = Mutex.new

      class << self
        # `location` is the test's file and line.
        def test(name, location, &block)
          follow_gems
          return yield unless Sampler.running?

          Request.measure({test: name}) { Span.time(Span::TEST, location.join(":"), &block) }
        end

        # Set-up or teardown that several tests share.
        def shared(kind, name, &block)
          follow_gems
          Sampler.running? ? Rbsight.label(test: name) { Span.time(kind, nil, &block) } : yield
        end

        private

        # These may be loaded after this file. They are followed without a session too, so that a budget counts
        # the same objects either way.
        def follow_gems
          @following.synchronize do
            @queries ||= require_relative("../active_record") || true if defined?(::ActiveRecord::Base)
            @fixtures ||= ::ActiveRecord::TestFixtures.prepend(Fixtures) if defined?(::ActiveRecord::TestFixtures) && !::ActiveRecord.autoload?(:TestFixtures)
            @factories ||= ::ActiveSupport::Notifications.subscribe("factory_bot.run_factory", Factories) if defined?(::FactoryBot)
          end
        end
      end
    end
  end
end
