# frozen_string_literal: true

require_relative "formats_helper"

class CallgrindTest < FormatsTest
  def annotate(file, inclusive)
    result = capture!(tool("callgrind_annotate"), "--auto=no", "--threshold=100", "--inclusive=#{inclusive}", file)
    assert_empty result.err
    result.out.scan(/^ *([\d,]+) \(.*?%\) +(.*)/).to_h { |cost, name| [name, Integer(cost.delete(","))] }
  end

  def test_own_and_inclusive_costs
    file = export("callgrind")
    assert_equal({"PROGRAM TOTALS" => 1000, "/app/shop.rb:Report#render" => 450, "/app/shop.rb:Api#query" => 200,
                  "/app/shop.rb:Tree#walk" => 150, "/app/shop.rb:Job#perform" => 100, "[kernel]:page_fault" => 100},
      annotate(file, "no").transform_values { _1 / 1000 })
    names = ["PROGRAM TOTALS", "/app/shop.rb:<main>", "/app/shop.rb:Tree#walk", "???:Zlib.deflate", "/lib/libz.so.1:deflate"]
    assert_equal [1_000_000, 800_000, 150_000, 100_000, 100_000], annotate(file, "yes").values_at(*names)
  end

  def test_a_root_that_is_also_called_counts_each_sample_once
    file = export("callgrind", from: write_file("in.txt", "a;b;a;b 10\nb;a 5\na 1\n"))
    assert_equal [16, 16, 15], annotate(file, "yes").values_at("PROGRAM TOTALS", "???:a", "???:b")
  end
end
