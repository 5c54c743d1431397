# frozen_string_literal: true

module Rbsight
  # A subscription to the process's one sampler. Sessions may overlap and nest.
  #
  # There is no Mutex here, because signal handlers start and stop sessions and may not lock one. Each change
  # of shared state is one call of a C method, which the GVL makes atomic.
  class Session
    @running = []

    class << self
      attr_reader :running

      # The session that `rbsight run` started is not the program's to stop.
      def newest
        running.dup.reverse.find { |session| !session.launched? }
      end

      # With `append`, what the file holds is kept, as it must be when other processes record to it too.
      def start(options, append: false, launched: false)
        Rbsight.report_crashes(dir: options.crash_report) if options.crash_report
        options.holders_signal&.then { |signal| HoldersSignal.listen(signal) }
        Thread.handle_interrupt(Object => :never) do # steep:ignore UnexpectedBlockGiven
          new(options, append, launched).tap { |session| running << session }
        end
      end

      private :new
    end

    def initialize(options, append, launched)
      @launched = launched
      @path = options.out
      refuse_shared_file unless append
      @id = Sampler.subscribe(@path || ENV.fetch("TMPDIR", "/tmp"), use_of_file(append), options.sampling)
      @recording = Recording.new(@path)
    end

    # The absolute path of `out:`, or nil.
    attr_reader :path

    def launched?
      @launched
    end

    def running?
      Session.running.include?(self)
    end

    # Returns the Recording, the same one each time.
    def stop
      Thread.handle_interrupt(Object => :never) do # steep:ignore UnexpectedBlockGiven
        @recording.finish(Sampler.unsubscribe(@id)) if Session.running.delete(self)
      end
      @recording
    end

    private

    def use_of_file(append)
      return :nameless unless @path
      return :replace unless append

      launched? ? ENV.fetch("RBSIGHT_RUN") : :append
    end

    def refuse_shared_file
      return unless (path = @path) && Session.running.map(&:path).compact.any? { |other| File.identical?(other, path) && File.file?(path) }

      raise Error, "a running session already records to #{path}; give this one another file"
    end
  end
end
