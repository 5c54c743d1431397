# frozen_string_literal: true

require "zlib"
require_relative "../analysis/analysis_helper"

module Browsers
  def needs_browser(name = "chromium")
    missing = ["node", name].reject { capture("sh", "-c", "command -v #{_1}").status.success? }
    missing << "playwright-core (npm ci)" unless File.directory?(File.join(RbsightTest::ROOT, "node_modules/playwright-core"))
    skip "not installed: #{missing.join(", ")}" unless missing.empty?
  end

  # Compares the page of some recordings with their JSON report.
  def assert_page_agrees(*recordings, at_least:)
    needs_browser
    result = capture("node", File.join(__dir__, "numbers.js"), *recordings, timeout: 900)
    assert result.status.success?, result.out + result.err
    assert_operator Integer(result.out[/^(\d+) numbers agree/, 1]), :>=, at_least
  end

  # Runs a file of node's tests in the test's directory. RBSIGHT_PAGE_TESTS picks some by their names.
  def assert_page_tests(file, only: ENV["RBSIGHT_PAGE_TESTS"], env: {})
    result = capture("node", "--test-reporter=tap", *("--test-name-pattern=#{only}" if only), File.join(__dir__, file), env:, timeout: 900)
    assert result.status.success?, result.out.gsub(/^# Subtest.*\n|^ok .*\n  ---\n.*\n  \.\.\.\n/, "") + result.err
    assert_operator Integer(result.out[/^# pass (\d+)/, 1]), :>, only.to_s.count("|")
  end
end

class ViewerTest < AnalysisTest
  include Browsers

  SCENE = "build/test/programs/viewer_scene"

  def build_scene = capture!("make", "-s", "-C", ROOT, SCENE, timeout: 600)

  def shop(name = "shop.rbsight")
    build_scene unless File.executable?(File.join(ROOT, SCENE))
    write_file(name, capture!(File.join(ROOT, SCENE), "shop").out)
  end

  # A page's data is gzip of JSON, a NUL and numbers.
  def header_in(data) = JSON.parse(Zlib.gunzip(data)[/\A[^\0]*/n])

  def data_in(page) = page[%r{"application/gzip">(.*?)<}, 1].unpack1("m0")

  def names_in(data) = header_in(data).fetch("strings")
end
