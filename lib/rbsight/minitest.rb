# frozen_string_literal: true

require "minitest"
require "minitest/test"
require_relative "testing/budgets"
require_relative "testing/timing"

module Rbsight
  module Testing
    module MinitestRun
      def run
        self.class.prepend(MinitestParts) if Sampler.running?
        location = self.class.method_defined?(name) ? self.class.instance_method(name).source_location : nil
        Timing.test("#{self.class}##{name}", location&.first(2) || []) do
          started = Sampler.running? ? Sampler.now : nil
          super
        ensure
          rbsight_record_parts(started) if started
        end
      end

      private

      # A set-up that fails lasts until the teardown.
      def rbsight_record_parts(started)
        finished = Sampler.now
        teardown = @rbsight_teardown || finished
        Sampler.span(Span::SETUP, nil, 0, started, @rbsight_set_up || teardown)
        Sampler.span(Span::TEARDOWN, nil, 0, teardown, finished)
      end
    end

    # In front of each test's own class, whose hooks may do their work on either side of `super`.
    module MinitestParts
      def after_setup
        super
        @rbsight_set_up = Sampler.now
      end

      def before_teardown
        @rbsight_teardown ||= Sampler.now
        super
      end
    end

    module MinitestBudgets
      def assert_queries_at_most(most, message = nil, &block)
        assert_within_budget(Budgets.queries(most, &block), message)
      end

      def assert_allocations_at_most(most, message = nil, warm_up: false, &block)
        assert_within_budget(Budgets.allocations(most, warm_up: warm_up, &block), message)
      end

      def assert_no_finding(kind, message = nil, &block)
        assert_within_budget(Budgets.no_finding(kind, &block), message)
      end

      private

      def assert_within_budget(problem, message) = assert(problem.nil?, [message, problem].compact.join(".\n"))
    end

    Minitest::Test.prepend(MinitestRun)
    Minitest::Test.include(MinitestBudgets)
  end
end
