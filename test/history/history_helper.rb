# frozen_string_literal: true

require "time"
require_relative "../analysis/analysis_helper"

# Directories of periods as continuous mode leaves them, whose every number is known.
class HistoryTest < AnalysisTest
  NOON = Time.utc(2026, 12, 25, 12)

  def capture(*command, zone: "UTC", env: {}, **options) = super(*command, env: env.merge("TZ" => zone), **options)

  # Writes one period of a process into spool/, which the block describes in the words of Scene.
  def period(at, pid: 100, seconds: 60, &block)
    FileUtils.mkdir_p(path("spool"))
    @serial = (@serial || 0) + 1
    record("spool/#{at.getutc.strftime("%Y%m%dT%H%M%S.%LZ")}-web-#{pid}-#{@serial}.rbsight", pid:, seconds:, at:, &block)
  end

  # A period in which the main thread serves requests, each an endpoint and the seconds of its methods, evenly
  # spaced. A method called fetch waits for I/O, and the others run.
  def served(at, requests, seconds: 60, **options)
    period(at, seconds:, **options) do
      requests.each do |endpoint, methods|
        request(:main, endpoint) do |labels|
          methods.each do |method, time|
            frames = [MAIN, "Shop#call shop.rb:3", *method.split(" > ").map { "#{_1} shop.rb:30" }]
            next await_gvl(:main, time, frames, labels:) if method == "gvl"

            method.include?("fetch") ? block(:main, time, [*frames, "IO#read"], labels:) : run(:main, time, frames, labels:)
          end
        end
        block :main, [seconds.fdiv(requests.size) - methods.values.sum, 0].max, [MAIN, "Thread::Queue#pop"]
      end
    end
  end

  def spool_json(*options) = report_json("spool", *options)
end
