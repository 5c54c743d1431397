# frozen_string_literal: true

require_relative "../test_helper"
require_relative "scene"

# Reports on recordings whose every number is known.
class AnalysisTest < RbsightTest
  COMPOSE = File.join(ROOT, "build/test/programs/compose_recording")
  GEMS = "/usr/local/lib/ruby/gems/3.4.0/gems"
  MAIN = "<main> app.rb:1"

  # Adds a process, which the block describes in the words of Scene.
  def record(name = "a.rbsight", **options, &block)
    scene = Scene.new(**options)
    scene.instance_exec(&block)
    bytes, status = Open3.capture2(COMPOSE, stdin_data: scene.to_input, binmode: true)
    assert_predicate status, :success?
    File.binwrite(path(name), bytes, mode: "a")
    name
  end

  def json(*options) = report_json("a.rbsight", *options)

  def summary(*options) = rbsight!("report", "a.rbsight", *options).out

  def all_findings(*options) = json(*options)["findings"]

  # Most scenes spend their CPU time at one stack, which makes it a hot spot.
  def findings(*options) = all_findings(*options).reject { _1["kind"] == "hot_spot" }

  def only_finding(kind)
    found = findings
    assert_equal [kind], found.map { _1["kind"] }
    found.first
  end

  def assert_fails(status, pattern, *arguments)
    result = rbsight(*arguments)
    assert_equal status, result.status.exitstatus, result.err
    assert_match pattern, result.err
  end
end
