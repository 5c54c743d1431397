# frozen_string_literal: true

require_relative "extension" unless defined?(Rbsight::Extension)
require_relative "unavailable" unless Rbsight::Extension.activate
require_relative "options"
require_relative "recording"
require_relative "holders_signal"
require_relative "session"
require_relative "settings"
require_relative "continuous"
require_relative "slow"
require_relative "span"
require_relative "queueing"
require_relative "request"
require_relative "endpoint"

# Profiles this process from inside. Rbsight.label is defined in C.
module Rbsight
  class << self
    # Profiles the block, and returns the Recording. Takes the options of `start`.
    def profile(**options)
      raise ArgumentError, "Rbsight.profile needs a block; without one, use Rbsight.start" unless block_given?

      session = start(**options)
      begin
        yield
      ensure
        recording = session.stop
      end
      recording
    end

    # Starts a Session. The options are the flags of `rbsight run`, and `threads:`.
    def start(**options)
      Session.start(Options.new(options))
    end

    # Stops the newest running session and returns its Recording, or nil when there is none.
    def stop
      Session.newest&.stop
    end

    # Records this process and its forks from now on, a file for each period. Returns the Continuous; on a bad
    # setting it warns, and returns nil.
    def continuous(**options)
      Continuous.start(options)
    end

    # From now on, saves the profile of each request or job that takes `over:` seconds. Warns like `continuous`.
    def keep_slow(**options)
      Slow.start(options)
    end

    # Labels the block, and counts it as one request or job. Returns the block's value.
    def request(**labels, &block)
      raise ArgumentError, "Rbsight.request needs a block" unless block

      Request.measure(labels, &block)
    end

    # Walks the heap, and returns who holds it, the largest first: a Hash for each, with `path`, `bytes`, `objects`
    # and `retained_bytes`. Other threads run meanwhile.
    def holders
      start(heap: true, rate: 1).stop.holders
    end

    # Starts a walk of the heap for the running sessions with `heap:`, and returns at once. False when there is
    # none, or a walk is under way.
    def record_holders
      Sampler.walk_heap
    end

    # Whether this Ruby can be profiled. Where it cannot, the API still works, and records nothing.
    def available?
      Extension.problem.nil?
    end

    # From now on, a crash of this process leaves a report in `dir`, which is created if need be.
    def report_crashes(dir:)
      Sampler.report_crashes(File.expand_path(dir), Extension.executable)
      nil
    rescue SystemCallError => error
      raise Error, "cannot write crash reports in #{dir}: #{error.message.split(/ [@-] /).first}"
    end
  end
end
