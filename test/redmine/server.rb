# frozen_string_literal: true

require "json"
require "rbconfig"
require "socket"
require_relative "mix"
require_relative "site"

module Redmine
  # `bin/redmine serve` in the background, with its logs and recordings in a directory of its own.
  class Server
    RBSIGHT = File.join(Site::ROOT, "build/rbsight")
    MODES = {unprofiled: [], run: ["--", RBSIGHT, "run", "-o", "run.rbsight", "--"], continuous: %w[--continuous profiles],
             heap: ["--", RBSIGHT, "run", "--heap", "-o", "heap.rbsight", "--"]}.freeze
    PATIENCE_SECONDS = 240

    attr_reader :mode, :port

    # Yields a server for each mode, once all of them answer.
    def self.run(modes, directory, env: {})
      servers = []
      Site::DATABASE.while_running do
        modes.each { servers << new(_1, File.join(directory, "#{servers.size}-#{_1}"), env) }
        yield servers.each(&:await)
      ensure
        servers.each(&:stop)
      end
    end

    def initialize(mode, directory, env)
      @mode = mode
      @directory = FileUtils.mkdir_p(directory).first
      @port = TCPServer.open("127.0.0.1", 0) { _1.addr[1] }
      env = ENV.keys.grep(/\A(RUBYOPT|OTEL_|RBSIGHT_(?!REDMINE|RUBIES))/).to_h { [_1, nil] }.merge(env)
      command = [RbConfig.ruby, File.join(Site::ROOT, "bin/redmine"), "serve", "--port", port.to_s, "--log", "rails.log", *MODES.fetch(mode)]
      @process = Process.detach(spawn(env, *command, :chdir => directory, :pgroup => true, %i[out err] => path("output")))
    end

    def await
      (PATIENCE_SECONDS * 10).times do
        return if output.match?(/Worker 0 .* booted/)
        break if @process.join(0.1)
      end
      raise "Redmine did not start:\n#{output}"
    end

    # Returns the command's status.
    def stop
      Process.kill("TERM", @process.pid) if @process.alive?
      Process.kill("KILL", -@process.pid) unless @process.join(PATIENCE_SECONDS)
      @process.value
    end

    def memory = JSON.parse(Mix.get(port, "/_memory"), symbolize_names: true)

    def worker_pid = Integer(output[/Worker 0 \(PID: (\d+)\) booted/, 1])

    def output = File.read(path("output"))

    def rails_log = File.read(path("rails.log"))

    def recordings = Dir[path("**/*.rbsight")]

    private

    def path(name) = File.join(@directory, name)
  end
end
