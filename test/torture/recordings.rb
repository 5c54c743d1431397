# frozen_string_literal: true

require "json"
require "open3"
require_relative "footprint"

module Torture
  # What a mix has recorded in its directory.
  class Recordings
    Unreadable = Class.new(StandardError)

    def initialize(dir)
      @dir = dir
    end

    # What is wrong and the evidence, or nil.
    def fault
      periods = Dir.glob("periods/**/*.rbsight", base: @dir)
      report(*periods) if periods.any?
      processes, threads, notes = JSON.parse(report("mix.rbsight", "-f", "json")).values_at("processes", "threads", "notes")
      replaced = processes.select { _1["title"].end_with?(" -e") }.map { _1["pid"] }
      {
        "has states that do not add up to a thread's life" => threads.reject { adds_up?(_1, replaced.include?(_1["pid"])) },
        "has more CPU time than a thread's life" => threads.select { _1["cpu_seconds"] > _1["seconds"] + slack(_1) },
        "has misnamed frames" => frames.select { misnamed?(_1) },
        "has a walk of the heap that failed" => notes.grep(/could not be walked|walk of the heap/)
      }.filter_map { |what, wrong| [what, wrong.first(5).join("\n")] if wrong.any? }.first
    rescue Unreadable => error
      ["left a bad recording", error.message]
    end

    private

    def report(*arguments)
      out, err, status = Open3.capture3(RBSIGHT, "report", *arguments, chdir: @dir)
      raise Unreadable, "#{status}\n#{err}" unless status.success? && err.empty?

      out
    end

    def slack(thread) = thread["seconds"] * 0.05 + 0.05

    # The main thread keeps its row through exec, and nothing is recorded while the new Ruby boots.
    def adds_up?(thread, replaced)
      excess = thread["states"].values.sum - thread["seconds"]
      ((replaced && thread["name"] == "main") ? excess : excess.abs) <= slack(thread)
    end

    def frames = report("mix.rbsight", "-f", "collapsed", "--lines", "--metric", "wall").gsub(/ \d+$/, "").split(/[;\n]/).uniq

    # Generated code is freed and its memory reused, so a name and a file that do not belong together are stale.
    def misnamed?(frame)
      name, file = frame[/\bcall(\d+)/, 1], frame[/generated(\d+)\.rb/, 1]
      file && name && name != file || name && frame.include?(".rb") && !file
    end
  end
end
