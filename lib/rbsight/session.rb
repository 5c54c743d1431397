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
        Thread.handle_interrupt(Object => :never) do # steep:ignore UnexpectedBlockGiven
          new(options, append, launched).tap { |session| running << session }
        end
      end

      private :new
    end

    def initialize(options, append, launched)
      @launched = launched
      @path = options.out
      @file = open_file(append)
      @id = Sampler.subscribe(@file&.fileno || -1, @path, options.sampling)
      @recording = Recording.new(@path, @file)
    ensure
      @file&.close unless @recording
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

    # Ruby holds only a nameless file open. The sampler has a descriptor of its own.
    def open_file(append)
      return unless Rbsight.available?
      return open_nameless_file unless (path = @path)

      empty_file(path) unless append
      nil
    rescue SystemCallError => error
      raise Error, "cannot write #{@path || "a temporary file"}: #{error.message.split(/ [@-] /).first}"
    end

    def empty_file(path)
      if File.file?(path) && Session.running.map(&:path).compact.any? { |other| File.identical?(other, path) }
        raise Error, "a running session already records to #{path}; give this one another file"
      end

      File.open(path, File::WRONLY | File::CREAT | File::TRUNC | File::NONBLOCK).close
    end

    def open_nameless_file
      directory = [ENV["TMPDIR"], "/tmp", "/dev/shm"].find { |name| name && File.directory?(name) && File.writable?(name) }
      name = File.join(directory || ".", "rbsight-#{Random.urandom(8).unpack1("H*")}")
      File.new(name, File::RDWR | File::CREAT | File::EXCL, 0o600).tap { File.unlink(name) }
    end
  end
end
