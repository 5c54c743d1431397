# frozen_string_literal: true

require_relative "formats_helper"
require_relative "readers"

class SpeedscopeTest < FormatsTest
  def test_a_profile_for_each_thread
    file = export_json("speedscope")
    assert_equal ["main (pid 4200)", "web (pid 4200)", "main (pid 4300)"], file["profiles"].map { _1["name"] }
    file["profiles"].each { assert_equal _1["endValue"], _1["weights"].sum }
    assert_equal cpu_stacks(MS), Readers.speedscope(JSON.generate(file))
    assert_includes file["shared"]["frames"], {"name" => "Zlib.deflate"}
    assert_equal ["bytes"], export_json("speedscope", "--metric", "heap-bytes")["profiles"].map { _1["unit"] }
  end

  def test_speedscope_shows_names_and_totals
    index = File.join(CONSUMERS, "node/node_modules/speedscope/dist/release/index.html")
    skip "speedscope is not installed" unless File.exist?(index)

    seen = browse("speedscope", export("speedscope"), index)
    times = seen["rows"].to_h { |total, own, name| [name, [total, own].map(&:to_f)] }
    assert_equal [[700, 0], [550, 450], [150, 150], [100, 100]], times.values_at(*%w[<main> Report#render Tree#walk page_fault])
    assert_empty seen["troubles"].grep_v(/\Arequest/)
  end
end
