# frozen_string_literal: true

# Stands in for the extension where that cannot be loaded, so that programs run unprofiled.
module Rbsight
  VERSION = File.read(File.expand_path("../../src/base/version.h", File.dirname(__FILE__)))[/"(.+)"/, 1].freeze

  class Error < StandardError
  end

  def self.label(_labels = nil, **_more)
    yield
  end

  module Sampler
    def self.subscribe(_path, _use, _options)
      warn_once
      0
    end

    def self.unsubscribe(_id)
      [nil, ""]
    end

    def self.running?
      false
    end

    def self.walk_heap
      false
    end

    def self.without_values(sql, _dialect)
      sql.gsub(/'[^']*'|\b\d+\b/, "?")
    end

    def self.push_start
    end

    def self.pop_start
    end

    def self.report_crashes(_directory, _executable)
      warn_once
    end

    def self.warn_once
      Extension.tell("running unprofiled: #{Extension.problem}") unless defined?(@warned)
      @warned = true
    end
  end

  module Report
    def self.holders(_contents)
      []
    end

    def self.render(_source, _contents, _target, _format, _options)
      "Nothing was recorded: #{Extension.problem}\n"
    end
  end
end
