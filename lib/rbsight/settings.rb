# frozen_string_literal: true

module Rbsight
  # Reads every option of the gem: from its keyword, or else from its RBSIGHT_* variable, unless that is empty.
  # Each reader gives nil for an option that is not set, and raises ArgumentError on a bad value.
  class Settings
    UNITS = {"" => 1, "K" => 1 << 10, "M" => 1 << 20, "G" => 1 << 30}.freeze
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

    def whole_number(name, range)
      read(name, "a whole number from #{range.begin} to #{range.end}") { |value| whole_number_in(name, value, range) }
    end

    # True or false, or else `other`: a Symbol, or a Range of whole numbers. Only a variable may spell these out.
    def switch(name, other = nil)
      more = other.is_a?(Range) ? "a whole number from #{other.begin}" : other&.inspect
      read(name, more ? "true, false or #{more}" : "true or false") do |value|
        number = whole_number_in(name, value, other) if other.is_a?(Range)
        word = value.b.strip.downcase unless @given.key?(name)
        value = FLAGS.fetch(word) { word.to_sym } if word
        number || (value if [true, false, *(other if other.is_a?(Symbol))].include?(value))
      end
    end

    def threads(name)
      read(name, "an Array of one or more Threads") { |list| list.uniq if list.is_a?(Array) && !list.empty? && list.all?(Thread) }
    end

    def size(name)
      read(name, "a size of at least 64KB, such as 100MB") do |value|
        match = value.to_s.b.upcase.match(/\A\s*(\d+(?:\.\d+)?)\s*([KMG]?)B?\s*\z/)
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

    def whole_number_in(name, value, range)
      number = @given.key?(name) ? value : Integer(value.b, 10, exception: false)
      number if number.is_a?(Integer) && range.cover?(number)
    end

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
