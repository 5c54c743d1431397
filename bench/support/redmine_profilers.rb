# frozen_string_literal: true

require_relative "profilers"

module Bench
  # Each method starts a profiler in a worker of Redmine, and returns what stops it and writes or uploads the rest.
  module RedmineProfilers
    PEER_HZ = 99

    class << self
      # `period` is the time in which the worker has its turns for a minute, and `backend` the URL for uploads.
      def start(order) = send(order[:mode], **order.slice(:period, :backend))

      private

      def none(**) = -> {}

      def continuous(period:, backend:, **options)
        require "rbsight/rails"
        Rbsight.continuous(dir: ".", period: period, push: "pyroscope=#{backend}", service: "redmine", **options).method(:stop)
      end

      def continuous_50hz(**order) = continuous(**order, rate: 50, budget: 0)

      def run(**) = session

      def heap(**) = session(heap: true)

      def session(**options)
        require "rbsight"
        Rbsight.start(out: "run.rbsight", **options).method(:stop)
      end

      def datadog(period:, backend:)
        ENV.update("DD_TRACE_AGENT_URL" => backend, "DD_PROFILING_ENABLED" => "true", "DD_PROFILING_UPLOAD_PERIOD" => period.to_s,
          "DD_TRACE_ENABLED" => "false", "DD_INSTRUMENTATION_TELEMETRY_ENABLED" => "false", "DD_CRASHTRACKING_ENABLED" => "false",
          "DD_REMOTE_CONFIGURATION_ENABLED" => "false", "DD_TRACE_STARTUP_LOGS" => "false")
        require "datadog"
        Datadog::Profiling.start_if_enabled or raise "Datadog's profiler did not start"
        -> { Datadog.shutdown! }
      end

      def rperf(**) = peer("rperf", mode: :wall)

      def vernier(**) = peer("vernier")

      # By the wall clock, it would sample only the main thread, which sleeps.
      def stackprof(**) = peer("stackprof", mode: :cpu)

      def peer(name, **options) = Profilers::BY_NAME.fetch(name).new(hz: PEER_HZ, **options).tap(&:start).method(:stop)
    end
  end
end
