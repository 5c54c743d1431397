# frozen_string_literal: true

module Rbsight
  # The session of rbsight/auto. Nothing stops it: the extension saves it after the last at_exit block.
  module Autostart
    class << self
      def start
        return if !ENV.key?("RBSIGHT_RUN") && Continuous.start_from_environment && !Settings.variable("RBSIGHT_OUT")

        options = Options.from_environment(out: default_name)
        Session.start(options, append: true, launched: ENV.key?("RBSIGHT_RUN"))
        return unless Rbsight.available?

        announce_at_exit(options.out) unless options.quiet || !ENV.fetch("RBSIGHT_OUT", "").empty?
        # The Rubies that this one starts record to the same file, wherever they run.
        ENV["RBSIGHT_OUT"] = options.out
      rescue => error
        Extension.tell("process #{Process.pid} runs unprofiled: #{error.message}")
      end

      private

      def default_name
        # A program may have put its arguments in $0.
        script = File.file?($PROGRAM_NAME) ? $PROGRAM_NAME : Process.argv0
        command = File.basename(script.b, ".rb").gsub(/[^\w.+-]/n, "_")
        "#{command.match?(/\A\w/) ? command : "ruby"}-#{Process.pid}.rbsight"
      end

      def announce_at_exit(path)
        owner = Process.pid
        at_exit { Extension.tell("saved #{path}; read it with `rbsight report` or `rbsight view`") if Process.pid == owner }
      end
    end
  end
end

Rbsight::Autostart.start
