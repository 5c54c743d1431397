# frozen_string_literal: true

require_relative "analysis_helper"

class MethodTest < AnalysisTest
  SOURCE = "#{"\n" * 9}def price\n  tax\n  items.each do\n    add\n  end\nend\ndef other\n"

  def setup
    file = write_file("shop.rb", SOURCE)
    record do
      run :main, 1, [MAIN, "Shop#price #{file}:11"]
      run :main, 2, [MAIN, "Shop#price #{file}:11", "Tax.price tax.rb:3"]
      run :main, 5, [MAIN, "Cart#sum cart.rb:4", "Shop#price #{file}:12", "Array#each", "block in Shop#price #{file}:13", "Integer#+"]
      run :main, 2, [MAIN]
    end
  end

  def test_shares_of_busy_time_have_one_whole_for_all_methods
    record do
      run :main, 6, [MAIN, "Shop#total shop.rb:3"]
      run "helper", 1, ["Shop#fib shop.rb:13"]
      block "helper", 3, ["Shop#nap shop.rb:23", "Kernel#sleep"]
    end
    assert_equal %w[30.0% 5.0%], %w[total fib].map { summary("--method", _1, "--metric", "wall")[/[\d.]+%(?= of busy)/] }
  end

  def test_callers_callees_and_source
    text = summary("--method", "Shop#price")
    assert_includes text, "8.00 s, 80.0% of all CPU time; 1.00 s in its own code"
    assert_match(/CALLERS\n +5\.00 s +62\.5%  Cart#sum  cart\.rb:4\n +3\.00 s +37\.5%  <main>  app\.rb:1\n\n/, text)
    assert_match(/CALLEES\n +5\.00 s .*Integer#\+\n +2\.00 s .*Tax\.price.*\n +1\.00 s .*\(its own code\)\n\n/, text)
    assert_match(/ 10  def price\n +3\.00 s +37\.5% +1\.00 s +11    tax\n +12    items\.each do\n +5\.00 s +62\.5% +13      add\n +14    end\n +15  end\n\z/, text)
    assert_equal [[11, 3, 1], [13, 5, 0]], json("--method", "Shop#price")["method"]["lines"].map { _1.values_at("line", "total", "self") }
  end

  def test_lines_are_shown_when_the_source_is_gone_or_is_a_pipe
    File.delete(path("shop.rb"))
    assert_match(/not readable here.*\n +3\.00 s .* 11\b.*\n +5\.00 s .* 13\b/, summary("--method", "Shop#price"))
    File.mkfifo(path("shop.rb"))
    assert_includes summary("--method", "Shop#price"), "not readable here"
  end

  def test_a_short_name_will_do_unless_it_is_ambiguous
    assert_equal summary("--method", "Cart#sum"), summary("--method", "sum")
    assert_fails 2, /several methods.*\nTry Shop#price, Tax\.price\./, "report", "a.rbsight", "--method", "price"
    assert_fails 1, /no method "cart" was sampled\nTry Cart#sum\./, "report", "a.rbsight", "--method", "cart"
  end
end
