# frozen_string_literal: true

require_relative "viewer_helper"

class ViewTest < ViewerTest
  NO_DESKTOP = {"BROWSER" => nil, "DISPLAY" => nil, "WAYLAND_DISPLAY" => nil}.freeze

  def names_in_page(page) = names_in(data_in(File.read(page)))

  def test_writes_the_page_beside_the_recording_and_says_why_no_browser_opens
    result = rbsight!("view", shop, env: NO_DESKTOP)
    assert_equal "#{path("shop.rbsight.html")}\n", result.out
    assert_match(/no desktop/, result.err)
    assert_includes names_in_page(path("shop.rbsight.html")), "Exporter#rows"
  end

  def test_hands_the_browser_the_path_as_one_word
    browser = write_file("browser", "#!/bin/sh\nprintf '%s\\n' \"$@\" > arguments\n")
    File.chmod(0o755, browser)
    name = "a b;$(touch x)'.rbsight"
    rbsight!("view", shop(name), env: {"BROWSER" => "missing-browser:#{browser} --new %s --last"})
    assert_equal ["--new", path("#{name}.html"), "--last"], File.readlines(path("arguments"), chomp: true)
    refute_path_exists path("x")
  end

  def test_a_page_from_stdin_is_private
    page = rbsight!("view", "-", "--no-open", stdin: "a;b 1\n", env: {"TMPDIR" => dir}).out.chomp
    assert_includes names_in_page(page), "b"
    assert_equal [dir, 0o600], [File.dirname(page), File.stat(page).mode & 0o777]
  end

  def test_failures_leave_files_as_they_were
    write_file("page.html", "old")
    result = rbsight("view", "missing.rbsight", "-o", "page.html")
    assert_equal [1, "old"], [result.status.exitstatus, File.read(path("page.html"))]
    assert_match(/missing\.rbsight/, result.err)

    before = File.binread(shop)
    assert_equal 2, rbsight("view", "shop.rbsight", "-o", "./shop.rbsight").status.exitstatus
    assert_equal before, File.binread(path("shop.rbsight"))
    assert_equal 2, rbsight("view").status.exitstatus
  end
end
