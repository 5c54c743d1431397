# frozen_string_literal: true

require "optparse"
require_relative "harness"

module Bench
  # Runs the cases that ARGV names, or all. `benchmark` is a class with a method for each case, and two tables:
  # CASES gives each a title, and OPTIONS has `name: [default, help]` for the keywords of `new`.
  # A case runs in a scratch directory, and inside the method `around` if there is one.
  def self.main(benchmark, ruby: DEFAULT_RUBY)
    options, cases = CommandLine.parse(benchmark::OPTIONS.merge(ruby: [ruby, "Ruby to run on"]), benchmark::CASES)
    $stdout.sync = true
    use_ruby(options.delete(:ruby))
    puts describe_machine
    instance = benchmark.new(**options)
    cases.each do |name|
      puts "", "## #{name}: #{benchmark::CASES.fetch(name)}", ""
      Dir.mktmpdir("rbsight-bench") do |directory|
        Dir.chdir(directory) # without a block, inside which the case's forks could not move on
        instance.respond_to?(:around) ? instance.around { instance.send(name) } : instance.send(name)
      ensure
        Dir.chdir(ROOT)
      end
    end
  end

  # An option's default gives its type. One that is a list takes some of that list's members.
  module CommandLine
    PLACEHOLDERS = {Integer => "N", Float => "N", Array => "NAME,...", String => "VERSION"}.freeze

    class << self
      # Returns the options' values and the names chosen from `titles`. Ends the process on wrong usage.
      def parse(options, titles, noun: "case")
        defaults = options.transform_values(&:first)
        parser = parser_for(options, titles, noun)
        values = defaults.dup
        names = parser.parse(ARGV, into: values)
        unknown = (names - titles.keys) + defaults.flat_map { |name, all| all.is_a?(Array) ? values[name] - all : [] }
        raise OptionParser::InvalidArgument, unknown.join(", ") if unknown.any?

        [values, names.empty? ? titles.keys : names]
      rescue OptionParser::ParseError => error
        warn error.message, parser.help
        exit 2
      end

      private

      def parser_for(options, titles, noun)
        OptionParser.new("Usage: ruby bench/#{File.basename($PROGRAM_NAME)} [OPTIONS] [#{noun.upcase}...]") do |parser|
          options.each { |name, (default, help)| parser.on(*flag(name, default), "#{help} (default: #{Array(default).join(",")})") }
          parser.separator "#{noun.capitalize}s (default: all):"
          titles.each { |name, title| parser.separator "    #{name.ljust(32)} #{title}" }
        end
      end

      def flag(name, default)
        placeholder = PLACEHOLDERS[default.class]
        placeholder ? ["--#{name} #{placeholder}", default.class] : ["--[no-]#{name}"]
      end
    end
  end
end
