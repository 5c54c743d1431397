# frozen_string_literal: true

module Rbsight
  # A session's options, checked.
  class Options
    # Each option's default, and the reader of Settings that checks it, with that reader's arguments.
    SCHEMA = {
      out: [nil, :path],
      rate: [250, :whole_number, 1..10_000],
      threads: [nil, :threads],
      timeline: [false, :switch],
      alloc: [false, :switch, 1..1_000_000_000],
      heap: [false, :switch],
      holders_signal: [nil, :signal],
      native: [false, :switch, :all],
      fibers: [false, :switch],
      no_signals: [false, :switch],
      crash_report: [nil, :path],
      quiet: [false, :switch]
    }.freeze
    private_constant :SCHEMA

    # Absolute paths, or nil.
    attr_reader :out, :crash_report

    # What Sampler.subscribe takes.
    attr_reader :sampling

    attr_reader :quiet, :holders_signal

    # Reads RBSIGHT_RATE and so on.
    def self.from_environment(defaults = {})
      new(defaults.reject { |name, _| Settings.variable(variable(name)) }, environment: true)
    end

    def self.reject_unknown(given, known)
      unknown = given.keys - known
      raise ArgumentError, "unknown option #{unknown.first.inspect}; the options are #{known.join(", ")}" if unknown.any?
    end

    def self.variable(name)
      "RBSIGHT_#{name.upcase}"
    end

    def initialize(given, environment: false)
      settings = Settings.new(given, SCHEMA.to_h { |name, _| [name, (Options.variable(name) if environment && name != :threads)] })
      values = SCHEMA.to_h do |name, row|
        default, reader, *arguments = row
        [name, settings.public_send(reader, name, *arguments) || default]
      end
      @out, @crash_report, @quiet, @holders_signal = values.values_at(:out, :crash_report, :quiet, :holders_signal)
      values[:heap] = true if @holders_signal
      @sampling = values.except(:out, :crash_report, :quiet, :holders_signal)
    end
  end
end
