# frozen_string_literal: true

module Rbsight
  # A recording for each period, in a directory of bounded size. The extension rotates and uploads them on
  # native threads; this only starts and stops it. A process has one at most.
  class Continuous
    VARIABLES = %i[dir period max_size budget push service signal paused].to_h { |name| [name, Options.variable(name)] }.freeze
    SAMPLING = %i[rate timeline alloc heap holders_signal native fibers no_signals crash_report].freeze
    private_constant :VARIABLES, :SAMPLING

    @untried = %i[continuous slow]

    class << self
      # The one that has been started and not stopped, or nil.
      def current
        @current unless @current&.stopped?
      end

      def start(given)
        running = current
        return running if running&.given == given

        continuous = new(given)
        running&.stop
        @current = continuous.launch
      rescue => error
        Extension.tell("continuous profiling is off: #{error.message}")
      end

      # Starts what the variables ask for, and says whether they asked for anything.
      def start_from_environment(always: false)
        wanted = %w[RBSIGHT_DIR RBSIGHT_PUSH RBSIGHT_SIGNAL].any? { |name| Settings.variable(name) }
        slow = Settings.variable("RBSIGHT_SLOW")
        once(:continuous) { start({}) unless current } if wanted || always
        once(:slow) { Slow.start({}) unless Slow.current } if slow
        wanted || !slow.nil?
      end

      # Each integration asks, and a bad setting is worth one warning.
      def once(what)
        yield if @untried.delete(what)
      end

      private :new, :once
    end

    attr_reader :given

    # The absolute path of the directory.
    attr_reader :dir

    def initialize(given)
      @given = given
      settings = Settings.new(given, VARIABLES.merge(SAMPLING.to_h { |name| [name, nil] }))
      defaults = Options.from_environment(rate: 99)
      @options = Options.new(defaults.sampling.merge({crash_report: defaults.crash_report, holders_signal: defaults.holders_signal}, given.slice(*SAMPLING).compact))
      @dir = settings.path(:dir) || File.expand_path("tmp/rbsight")
      @signal = settings.signal(:signal)
      @starts_paused = settings.flag(:paused).then { |paused| paused.nil? ? !@signal.nil? : paused }
      @plan = plan(settings)
      @sessions = []
      @planned = @stopped = false
    end

    def launch
      raise Error, Extension.problem unless Rbsight.available?

      problem = Sampler.plan_periods(@plan)
      @planned = true
      Sampler.subscribe_periods(nil)
      @options.crash_report&.then { |directory| Rbsight.report_crashes(dir: directory) }
      @options.holders_signal&.then { |signal| HoldersSignal.listen(signal) }
      listen
      resume unless @starts_paused
      Extension.tell("recordings stay in #{dir}, and are not pushed: #{problem}") if problem
      self
    rescue
      stop if @planned
      raise
    end

    def recording?
      !@sessions.empty?
    end

    def stopped?
      @stopped
    end

    def resume
      return self if recording? || stopped?

      @sessions << Sampler.subscribe_periods(@options.sampling)
      return self unless stopped?

      # Another thread's `stop` came while the directory was being opened, and found no session to end.
      pause
      Sampler.end_periods unless Continuous.current
      self
    end

    # Finishes the current period. Uploads go on.
    def pause
      @sessions.pop&.then { |id| Sampler.unsubscribe(id) }
      self
    end

    # Finishes the current period, gives uploads up to two seconds, and lets go of the signal.
    def stop
      return if stopped?

      @stopped = true
      pause
      @signal&.then { |signal| Signal.trap(signal, @previous_handler) if @previous_handler }
      Sampler.end_periods
    end

    # The sampling rate now, and counts of recordings, which forked processes share.
    def stats
      rate, sent, dropped, retries = Sampler.period_counts
      {rate: rate, sent: sent, dropped: dropped, retries: retries}
    end

    # The settings may hold a password.
    def inspect
      "#<Rbsight::Continuous #{dir}>"
    end

    private

    def plan(settings)
      memory = @options.sampling[:heap] || @options.sampling[:alloc]
      {
        dir: dir, period: settings.number(:period, 1..3600, "seconds") || 60, max_size: settings.size(:max_size) || (100 << 20),
        budget: settings.number(:budget, 0..100, "a percentage") || (memory ? 3 : 1), push: settings.text(:push, secret: true),
        service: settings.text(:service) || Settings.variable("OTEL_SERVICE_NAME"), resource: Settings.variable("OTEL_RESOURCE_ATTRIBUTES")
      }
    end

    def listen
      return unless (signal = @signal)

      # A first session hooks into Ruby, which may call code that a signal handler cannot run.
      Sampler.unsubscribe(Sampler.subscribe(File::NULL, :append, @options.sampling))
      previous = Signal.trap(signal) { toggle } #: untyped
      return @previous_handler = previous if %w[DEFAULT SYSTEM_DEFAULT].include?(previous)

      Signal.trap(signal, previous)
      raise Error, "the program already uses SIG#{signal}; choose another signal"
    end

    def toggle
      recording? ? pause : resume
      Extension.tell("process #{Process.pid} #{recording? ? "is recording" : "has stopped recording"} to #{dir}")
    rescue => error
      Extension.tell("process #{Process.pid} cannot record: #{error.message}")
    end
  end
end
