# frozen_string_literal: true

require "ripper"

module Diagnosis
  # A program under other names for all that a recording can hold of it: its file, classes, modules, constants and
  # methods. It deletes its source as it starts.
  class Disguise
    # Ruby itself calls these.
    KEPT = %w[initialize initialize_copy method_missing respond_to_missing? const_missing inherited included extended].freeze

    def initialize(source)
      @tokens = Ripper.lex(source.sub(/.*/, "")).map { |_, type, text| [type, text] }
      @words = @tokens.each_index.reject { @tokens[_1].first == :on_sp }
    end

    def self.rename(name) = name.tr("a-zA-Z", "n-za-mN-ZA-M")

    # A report's name of a method, as the plain program has it.
    def reveal(function)
      function.to_s.gsub(/\w+[?!]?/) { renamed.include?(Disguise.rename(_1)) ? Disguise.rename(_1) : _1 }
    end

    # Calls keep the old names, which objects of Ruby's own may have too, and reach the methods by an alias.
    def source
      texts = @tokens.each_with_index.map do |(type, text), index|
        (definitions.include?(index) || (type == :on_const && constants.include?(text))) ? Disguise.rename(text) : text
      end
      aliases = method_names.uniq.map { "#{Disguise.rename(_1)}: :#{_1}" }
      ["File.delete(__FILE__)", "ALIASES = {#{aliases.join(", ")}}",
        "class Module; def method_added(name) = (alias_method(ALIASES[name], name) if ALIASES[name]); end",
        "class BasicObject; def singleton_method_added(name) = (singleton_class.alias_method(::ALIASES[name], name) if ::ALIASES[name]); end",
        texts.join].join("; ")
    end

    private

    def renamed = @renamed ||= constants + method_names

    def method_names = definitions.map { @tokens[_1].last }

    def definitions
      @definitions ||= @words.each_cons(4).filter_map do |keyword, first, second, third|
        next unless @tokens[keyword] == [:on_kw, "def"]
        name = (@tokens[second].first == :on_period) ? third : first
        name if @tokens[name].first == :on_ident && !KEPT.include?(@tokens[name].last)
      end
    end

    def constants
      @constants ||= @words.each_cons(3).filter_map do |before, name, after|
        type, text = @tokens[name]
        text if type == :on_const && (%w[class module].include?(@tokens[before].last) || @tokens[after] == [:on_op, "="])
      end.reject { Object.const_defined?(_1) }
    end
  end
end
