# frozen_string_literal: true

module Rbsight
  # The settings of what runs in production: keywords first, then RBSIGHT_* variables, then defaults.
  # Each reader raises ArgumentError on a bad value.
  class Settings
    UNITS = {"" => 1, "KB" => 1 << 10, "MB" => 1 << 20, "GB" => 1 << 30}.freeze
    SIZES = ((64 << 10)..(1 << 50))
    FLAGS = {"true" => true, "yes" => true, "on" => true, "1" => true, "false" => false, "no" => false, "off" => false, "0" => false}.freeze
    private_constant :UNITS, :SIZES, :FLAGS

    def self.variable(name)
      text = ENV[name]
      text unless text.nil? || text.empty?
    end

    # `variables` maps each keyword to its variable, or to nil.
    def initialize(given, variables)
      Options.reject_unknown(given, variables.keys)

      @given = given.compact
      @variables = variables
    end

    def number(name, range, unit)
      read(name, "#{unit} from #{range.begin} to #{range.end}") do |value|
        number = Float(value, exception: false)
        number if number && range.cover?(number)
      end
    end

    def size(name)
      read(name, "a size of at least 64KB, such as 100MB") do |value|
        match = value.to_s.b.upcase.match(/\A\s*(\d+(?:\.\d+)?)\s*([KMG]B|)\s*\z/)
        bytes = match && (match[1].to_f * UNITS.fetch(match[2].to_s)).to_i
        bytes if bytes && SIZES.cover?(bytes)
      end
    end

    def flag(name)
      read(name, "true or false") { |value| FLAGS[value.to_s.b.downcase] }
    end

    def text(name, secret: false)
      read(name, "a String", secret: secret) do |value|
        value.to_s if (value.is_a?(String) || value.is_a?(Symbol)) && !value.empty? && !value.to_s.b.include?("\0")
      end
    end

    def path(name)
      read(name, "a path") { |value| File.expand_path(value) if value.respond_to?(:to_path) || (value.is_a?(String) && !value.empty?) }
    end

    def signal(name)
      read(name, "the name of a signal that the program does not use, such as XCPU") do |value|
        signal = value.to_s.b.upcase.delete_prefix("SIG")
        signal if (Signal.list.keys - %w[EXIT KILL STOP INT TERM PROF VTALRM SEGV BUS ILL FPE ABRT IOT CHLD CLD PIPE]).include?(signal)
      end
    end

    private

    def read(name, expected, secret: false)
      variable = @variables[name] unless @given.key?(name)
      value = variable ? Settings.variable(variable) : @given[name]
      return if value.nil?

      result = yield(value)
      raise ArgumentError, "#{variable || "#{name}:"} takes #{expected}#{", not #{value.inspect}" unless secret}" if result.nil?

      result
    end
  end
end
