# frozen_string_literal: true

require_relative "viewer_helper"

class PageTest < ViewerTest
  MAIN_PATHS = "come first|the timeline shows|flame graph zooms|hostile|a served page"

  def test_the_page_in_chromium
    needs_browser
    build_scene
    assert_page_tests "page.test.js"
  end

  def test_the_main_paths_in_firefox
    needs_browser "firefox-esr"
    build_scene
    assert_page_tests "page.test.js", only: MAIN_PATHS, env: {"RBSIGHT_BROWSER" => "firefox"}
  end
end
