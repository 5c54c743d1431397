# frozen_string_literal: true

require "fileutils"
require_relative "harness"
require_relative "../../test/redmine/mix"
require_relative "../../test/redmine/site"

module Bench
  # One warm Redmine, and forks of it that are stopped except in their turns. All share the CPU of this process.
  class RedmineWorkers
    Worker = Struct.new(:mode, :directory, :pid, :port) do
      def take_turn
        Process.kill("CONT", pid)
        yield self
      ensure
        Process.kill("STOP", pid)
      end

      def ask(question) = JSON.parse(Redmine::Mix.get(port, "/_#{question}"), symbolize_names: true)

      def kill = Process.kill("KILL", pid)
    end

    def self.open
      Redmine::Site::DATABASE.while_running do
        Bench.pin
        environment = Redmine::Site.environment.merge("REDMINE_LOG" => File.expand_path("rails.log"))
        IO.popen(environment, [Redmine::Site.ruby, File.join(__dir__, "redmine_parent.rb")], "r+", chdir: Redmine::Site::APP) do |pipe|
          workers = new(pipe)
          yield workers
        ensure
          workers&.close
        end
      end
    end

    # The parent's.
    attr_reader :port

    def initialize(pipe)
      @pipe = pipe
      @forks = []
      @port = receive.fetch(:port)
    end

    # `gems` are those of a peer, which the bundle does not have.
    def fork(mode, gems: [], **settings)
      directory = File.expand_path(Dir.mktmpdir(mode, "."))
      @pipe.puts JSON.generate(mode: mode, directory: directory, libraries: gems.flat_map { libraries_of(_1) }.uniq, **settings)
      Worker.new(mode, directory, *receive.values_at(:pid, :port)).tap { @forks << _1 }
    end

    def dismiss(worker) = @forks.delete(worker).kill

    def close = @forks.dup.each { dismiss(_1) }

    private

    def receive
      answer = JSON.parse(@pipe.gets || raise(Failure, "Redmine ended"), symbolize_names: true)
      answer[:error] ? raise(Failure, answer[:error]) : answer
    end

    def libraries_of(name)
      gem = Gem::Specification.find_by_name(name)
      gem.full_require_paths + gem.runtime_dependencies.flat_map { libraries_of(_1.name) }
    end
  end
end
