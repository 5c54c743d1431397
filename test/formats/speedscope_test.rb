# frozen_string_literal: true

require_relative "formats_helper"

class SpeedscopeTest < FormatsTest
  def test_a_profile_for_each_thread
    file = export_json("speedscope")
    assert_equal ["main (pid 4200)", "web (pid 4200)", "main (pid 4300)"], file["profiles"].map { _1["name"] }
    stacks = Hash.new(0)
    file["profiles"].each do |profile|
      assert_equal profile["endValue"], profile["weights"].sum
      profile["samples"].zip(profile["weights"]) do |frames, weight|
        stacks[frames.map { file["shared"]["frames"][_1]["name"] }] += weight
      end
    end
    assert_equal cpu_stacks(MS), stacks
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
