# frozen_string_literal: true

require "rspec/core"
require_relative "testing/budgets"
require_relative "testing/timing"

module Rbsight
  module Testing
    # Hooks of RSpec's own would run inside the suite's `around` hooks, and miss their time.
    module RSpecExample
      @first_ids = {}

      # Examples may share their words, and each needs a row of its own.
      def self.distinct(name, id) = ((@first_ids[name] ||= id) == id) ? name : "#{name} (#{id})"

      def run(*)
        return Timing.test(nil, nil) { super } unless Sampler.running?

        Timing.test(RSpecExample.distinct(rbsight_name, id), metadata.values_at(:absolute_file_path, :line_number)) do
          started = Sampler.now
          super
        ensure
          finished = Sampler.now
          Sampler.span(Span::SETUP, nil, 0, started, @rbsight_set_up || @rbsight_teardown || finished)
          Sampler.span(Span::TEARDOWN, nil, 0, @rbsight_teardown || finished, finished)
        end
      end

      private

      # An example without words gets them only from its last expectation.
      def rbsight_name = metadata[:description].to_s.empty? ? "#{full_description.strip} (#{location})" : full_description

      def run_before_example
        super
        @rbsight_set_up = Sampler.now if Sampler.running?
      end

      def run_after_example
        @rbsight_teardown = Sampler.now if Sampler.running?
        super
      end
    end

    module RSpecGroup
      def run_before_context_hooks(*) = rbsight_shared(Span::SETUP) { super }

      def run_after_context_hooks(*) = rbsight_shared(Span::TEARDOWN) { super }

      private

      # RSpec also runs these for each example, on its singleton class.
      def rbsight_shared(kind, &block)
        singleton_class? ? yield : Timing.shared(kind, "#{metadata[:full_description]} (context hooks)", &block)
      end
    end

    class BudgetMatcher
      attr_reader :description, :failure_message

      def initialize(description, &check)
        # A suite may load rspec-expectations after this file, or not at all.
        extend(RSpec::Matchers::Composable)

        @description = description
        @check = check
      end

      def supports_block_expectations? = true

      def supports_value_expectations? = false

      def matches?(block)
        raise ArgumentError, "a budget needs a block: write expect { ... }, not expect(...)" unless block.is_a?(Proc)

        (@failure_message = @check.call(block)).nil?
      end

      def failure_message_when_negated = "Expected the block not to #{description}, but it does"
    end

    module RSpecBudgets
      def run_queries_at_most(most)
        BudgetMatcher.new("run at most #{most} queries") { |block| Budgets.queries(most, &block) }
      end

      def allocate_at_most(most, warm_up: false)
        BudgetMatcher.new("allocate at most #{most} objects") { |block| Budgets.allocations(most, warm_up: warm_up, &block) }
      end

      def have_no_finding(kind)
        BudgetMatcher.new("have no finding #{kind}") { |block| Budgets.no_finding(kind, &block) }
      end
    end

    RSpec::Core::Example.prepend(RSpecExample)
    RSpec::Core::ExampleGroup.singleton_class.prepend(RSpecGroup)
    RSpec.configure do |config|
      config.include(RSpecBudgets)
      config.backtrace_exclusion_patterns << Regexp.new(Regexp.escape(Budgets::OWN_DIRECTORY))
    end
  end
end
