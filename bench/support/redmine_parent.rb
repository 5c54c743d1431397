# frozen_string_literal: true

# Runs in Redmine's bundle. Serves it with Puma, and for each line of JSON on stdin forks a worker that serves it too,
# under one profiler. Each answers with a line that has its pid and port.

require "./config/environment"
require "json"
require "puma"
require "puma/server"
require_relative "redmine_profilers"

module Bench
  module RedmineParent
    THREADS = 5

    class << self
      def main
        $stdout.sync = true
        serve(Rails.application)
        $stdin.each_line do |line|
          order = JSON.parse(line, symbolize_names: true)
          Process.detach(fork { work(order) })
        end
      end

      private

      def work(order)
        $LOAD_PATH.concat(order[:libraries])
        Dir.chdir(order[:directory])
        serve((order[:mode] == "backend") ? backend : profiled(RedmineProfilers.start(order)))
        sleep
      rescue Exception => error # standard:disable Lint/RescueException
        puts JSON.generate(error: error.full_message)
        exit!(false)
      end

      def serve(app)
        server = Puma::Server.new(app, nil, {min_threads: THREADS, max_threads: THREADS})
        port = server.add_tcp_listener("127.0.0.1", 0).addr[1]
        server.run
        puts JSON.generate(pid: Process.pid, port: port)
      end

      def profiled(stop)
        lambda do |env|
          case env["PATH_INFO"]
          when "/_usage" then answer(usage)
          when "/_stop" then stop.call.then { answer(usage) }
          else Rails.application.call(env)
          end
        end
      end

      # The CPU time has that of the processes that a profiler has started and waited for.
      def usage
        {cpu: Process.times.to_a.sum, gc: GC.total_time / 1e9, objects: GC.stat(:total_allocated_objects),
         rss: File.read("/proc/self/status")[/^VmRSS:\s*(\d+)/, 1].to_i * 1024}
      end

      # Takes any upload, and tells how many bytes have come.
      def backend
        bytes = 0
        ->(env) { answer(bytes: bytes += env["rack.input"].read.bytesize) }
      end

      def answer(value) = [200, {}, [JSON.generate(value)]]
    end
  end
end

Bench::RedmineParent.main
