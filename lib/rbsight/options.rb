# frozen_string_literal: true

module Rbsight
  # A session's options, checked.
  class Options
    DEFAULTS = {
      out: nil, rate: 250, threads: nil, timeline: false, alloc: false, heap: false, native: false,
      fibers: false, no_signals: false, crash_report: nil, quiet: false
    }.freeze
    RATES = (1..10_000)
    ALLOC_INTERVALS = (1..1_000_000_000)
    WORDS = {"true" => true, "yes" => true, "on" => true, "false" => false, "no" => false, "off" => false}.freeze
    private_constant :DEFAULTS, :RATES, :ALLOC_INTERVALS, :WORDS

    # Absolute paths, or nil.
    attr_reader :out, :crash_report

    # What Sampler.subscribe takes.
    attr_reader :sampling

    attr_reader :quiet

    # Reads RBSIGHT_RATE and so on. An empty variable counts as unset.
    def self.from_environment(defaults = {})
      given = (DEFAULTS.keys - [:threads]).each_with_object(defaults.dup) do |name, values|
        text = ENV[variable(name)]
        values[name] = parse(name, text) unless text.nil? || text.empty?
      end
      new(given, environment: true)
    end

    def self.reject_unknown(given, known)
      unknown = given.keys - known
      raise ArgumentError, "unknown option #{unknown.first.inspect}; the options are #{known.join(", ")}" if unknown.any?
    end

    def self.variable(name)
      "RBSIGHT_#{name.upcase}"
    end

    def self.parse(name, text)
      return text if name == :out || name == :crash_report

      word = text.b.strip.downcase
      return WORDS.fetch(word) { (word == "all") ? :all : text } unless word.match?(/\A\d+\z/)

      number = word.to_i
      (name == :rate || number > 1 || (name == :alloc && number == 1)) ? number : number == 1
    end
    private_class_method :parse

    def initialize(given, environment: false)
      Options.reject_unknown(given, DEFAULTS.keys)

      @environment = environment
      @values = DEFAULTS.merge(given.compact)
      @out = path(:out)
      @crash_report = path(:crash_report)
      @quiet = flag(:quiet)
      @sampling = {
        rate: checked(:rate, "a whole number from 1 to #{RATES.end}") { |rate| within?(RATES, rate) },
        threads: threads,
        alloc: flag(:alloc, ", false or a whole number from 1") { |interval| within?(ALLOC_INTERVALS, interval) },
        native: flag(:native, ", false or :all") { |choice| choice == :all },
        timeline: flag(:timeline), heap: flag(:heap), fibers: flag(:fibers), no_signals: flag(:no_signals)
      }
    end

    private

    def checked(name, expected)
      value = @values[name]
      return value if yield(value)

      raise ArgumentError, "#{@environment ? Options.variable(name) : "#{name}:"} takes #{expected}, not #{value.inspect}"
    end

    def flag(name, alternatives = " or false")
      checked(name, "true#{alternatives}") { |value| value == true || value == false || (block_given? && yield(value)) }
    end

    def within?(range, value)
      value.is_a?(Integer) && range.cover?(value)
    end

    def path(name)
      value = checked(name, "a path") { |path| path.nil? || path.respond_to?(:to_path) || (path.is_a?(String) && !path.empty?) }
      value && File.expand_path(value)
    end

    def threads
      list = checked(:threads, "an Array of one or more Threads") do |value|
        value.nil? || (value.is_a?(Array) && !value.empty? && value.all?(Thread))
      end
      list&.uniq
    end
  end
end
