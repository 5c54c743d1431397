# frozen_string_literal: true

require_relative "viewer_helper"

class PageTest < ViewerTest
  def test_the_page_in_chromium
    missing = %w[node chromium].reject { capture("sh", "-c", "command -v #{_1}").status.success? }
    missing << "playwright-core (npm ci)" unless File.directory?(File.join(ROOT, "node_modules/playwright-core"))
    skip "not installed: #{missing.join(", ")}" unless missing.empty?

    build_scene
    result = capture("node", "--test-reporter=tap", File.join(__dir__, "page.test.js"), timeout: 600)
    assert result.status.success?, result.out + result.err
    assert_match(/^# pass [1-9]/, result.out)
  end
end
