# frozen_string_literal: true

require "zlib"
require_relative "../test_helper"

class ViewerTest < RbsightTest
  SCENE = "build/test/programs/viewer_scene"

  def build_scene = capture!("make", "-s", "-C", ROOT, SCENE, timeout: 600)

  def shop(name = "shop.rbsight")
    build_scene unless File.executable?(File.join(ROOT, SCENE))
    write_file(name, capture!(File.join(ROOT, SCENE), "shop").out)
  end

  # The names in a page's data, which is gzip of JSON, a NUL and numbers.
  def names_in(data) = JSON.parse(Zlib.gunzip(data)[/\A[^\0]*/n]).fetch("strings")
end
