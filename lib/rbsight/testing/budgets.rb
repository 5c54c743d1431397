# frozen_string_literal: true

require_relative "../../rbsight"

module Rbsight
  module Testing
    # Each check runs its block, and returns what is wrong, or nil. Only the calling thread counts.
    module Budgets
      # `place` is the application's line, and `stack` all the lines that led to it.
      Query = Struct.new(:text, :place, :stack, :batched)

      MOST_LINES = 5
      # As in src/findings/repeats.c.
      LEAST_REPEATS = 5
      SAMPLED_FINDINGS = %i[cache_invalidation connection_churn exceptions gc_pressure hot_spot lock_contention quadratic
        repeated_waits slow_call slow_query slow_regexp slow_require].freeze
      OWN_DIRECTORY = File.expand_path("..", File.dirname(__FILE__)) + "/"

      class << self
        def queries(most, &block)
          check_arguments(most, block)
          queries = queries_of(&block)
          return if queries.size <= most

          lines = queries.map { |query| "#{query.place}  #{query.text}" }.tally
          "Expected at most #{count(most, "query", "queries")}, but #{queries.size} ran:#{list(lines)}"
        end

        def allocations(most, warm_up: false, &block)
          check_arguments(most, block)
          raise Error, "allocations cannot be counted: #{Extension.problem}" unless Rbsight.available?

          block.call if warm_up
          sites = Sampler.count_allocations(OWN_DIRECTORY, library_directories, &block)
          total = sites.sum(&:last)
          return if total <= most

          lines = sites.to_h { |file, line, objects| [file ? place(file, line) : "(a library)", objects] }
          "Expected at most #{count(most, "allocation", "allocations")}, but there #{(total == 1) ? "was" : "were"} #{total}:#{list(lines)}"
        end

        def no_finding(kind, &block)
          raise ArgumentError, "a budget needs a block" unless block
          return repeated_queries(&block) if kind.to_s == "repeated_queries"
          return sampled_finding(kind.to_s, &block) if SAMPLED_FINDINGS.any? { |known| known.to_s == kind.to_s }

          raise ArgumentError, "a block cannot be checked for #{kind.inspect}; the kinds are repeated_queries, #{SAMPLED_FINDINGS.join(", ")}"
        end

        private

        def check_arguments(most, block)
          raise ArgumentError, "a budget needs a block" unless block
          raise ArgumentError, "a budget is a whole number from 0, not #{most.inspect}" unless most.is_a?(Integer) && most >= 0
        end

        def repeated_queries(&block)
          runs = queries_of(&block).reject(&:batched).group_by { |query| [query.text, query.stack] }.values
          lines = runs.select { |same| same.size >= LEAST_REPEATS }.flatten.map { |query| "#{query.place}  #{query.text}" }.tally
          "Expected no repeated_queries, but a line runs the same query again and again:#{list(lines)}" if lines.any?
        end

        def sampled_finding(kind, &block)
          raise Error, "findings cannot be checked: #{Extension.problem}" unless Rbsight.available?

          require "json"
          # Rules judge a test's time by its label, which it has already only if the suite is being recorded.
          recording = Rbsight.profile(threads: [Thread.current]) { Request.open? ? block.call : Rbsight.label(test: "The block", &block) }
          finding = JSON.parse(recording.render(:json))["findings"].find { |found| found["kind"] == kind } or return
          file, line = finding["culprit"]&.values_at("file", "line")
          ["Expected no #{kind}, but: #{finding["message"]}", *(place(file, line) if file), "Try: #{finding["suggestion"]}"].join("\n  ")
        end

        # What Active Record asks about the schema, and when it begins a transaction, depends on the order of the tests.
        def queries_of(&block)
          raise Error, "queries are counted through Active Record, which is not loaded" unless defined?(::ActiveRecord::Base)

          require_relative "../active_record"
          thread = Thread.current
          directories = library_directories
          queries = []
          listener = lambda do |_name, _started, _finished, _id, payload|
            counts = Thread.current == thread && !payload[:cached] && !%w[SCHEMA TRANSACTION].include?(payload[:name])
            queries << query(payload, caller_locations, directories) if counts
          end
          ::ActiveSupport::Notifications.subscribed(listener, "sql.active_record", &block)
          queries
        end

        def query(payload, locations, directories)
          inner = locations.take_while { |location| (location.absolute_path || location.path).to_s.start_with?(*directories) }
          site = locations[inner.size]
          batched = inner.any? { |location| location.path.to_s.end_with?("/active_record/relation/batches.rb") } ||
            payload[:sql].match?(/\bIN \([^(),]+,/i)
          text = Sampler.without_values(payload[:sql], Notifications::Queries.dialect(payload))
          Query.new(text, site ? place(site.path, site.lineno) : "(a library)", locations.map(&:to_s).hash, batched)
        end

        def library_directories
          installed = defined?(Gem) ? Gem.path + RbConfig::CONFIG.values_at("rubylibprefix", "sitedir", "vendordir").compact : []
          installed = installed.reject(&:empty?).flat_map { |directory| [directory, *(File.realpath(directory) if File.exist?(directory))] }
          [OWN_DIRECTORY, "<internal:", *installed.uniq.map { |directory| "#{directory}/" }]
        end

        def place(file, line) = "#{file.dup.force_encoding("UTF-8").scrub.delete_prefix("#{Dir.pwd.dup.force_encoding("UTF-8").scrub}/")}:#{line}"

        def count(number, one, several) = "#{number} #{(number == 1) ? one : several}"

        def list(counts)
          lines = counts.sort_by { |text, count| [-count, text] }.map { |text, count| "\n#{count.to_s.rjust(7)}  #{text}" }
          lines.first(MOST_LINES).join + ((lines.size > MOST_LINES) ? "\n         and #{lines.size - MOST_LINES} more" : "")
        end
      end
    end
  end
end
