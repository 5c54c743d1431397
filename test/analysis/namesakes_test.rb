# frozen_string_literal: true

require_relative "analysis_helper"

# Real programs whose code Ruby gives one name, or none. The truth is each program's own CPU clock.
class NamesakesTest < AnalysisTest
  BURN = <<~RUBY.lines(chomp: true).join("; ")
    def now = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID)
    def burn(seconds) = (stop = now + seconds; nil while now < stop)
  RUBY

  def profile(source)
    write_file("app.rb", "#{BURN}\n#{source}")
    rbsight!("run", "-q", "-o", "a.rbsight", "--", RbConfig.ruby, "app.rb")
  end

  def totals(*options) = json("--top", "100000", *options)["methods"].to_h { _1.values_at("function", "total") }

  def assert_totals(expected)
    found = totals
    stacks = collapsed("a.rbsight")
    expected.each do |name, seconds|
      assert_in_delta seconds, found.fetch(name) { flunk "no #{name} among #{found.keys.first(20)}" }, 0.03, name
      assert_in_delta seconds, total_under(stacks, name) / 1e6, 0.03, name
    end
  end

  def test_templates
    profile <<~'RUBY'
      require "tilt"
      require "erb"
      {"list.erb" => 0.1, "show.erb" => 0.2}.each { |file, seconds| Tilt["erb"].new(file) { "<% burn(#{seconds}) %>" }.render }
    RUBY
    assert_totals "list.erb" => 0.1, "show.erb" => 0.2
  end

  def test_methods_made_of_one_block
    profile <<~RUBY
      class Tariff
        {cheap: 0.05, dear: 0.2}.each { |name, seconds| define_method(name) { [1].each { burn(seconds) } } }
        define_singleton_method(:other) { burn(0.1) }
      end
      Tariff.new.cheap; Tariff.new.dear; Tariff.other
    RUBY
    assert_totals "Tariff#cheap" => 0.05, "Tariff#dear" => 0.2, "Tariff.other" => 0.1
    assert_operator total_under(collapsed("a.rbsight"), "block in Tariff#dear"), :>, 0
    assert_in_delta 0.2, json("--method", "dear")["method"]["total"], 0.03
  end

  def test_required_files
    {small: 0.05, large: 0.2}.each { |name, seconds| write_file("lib/#{name}.rb", "burn(#{seconds})\n") }
    profile 'require "./lib/small"; require "./lib/large"'
    assert_totals "<top (required)> [lib/small.rb]" => 0.05, "<top (required)> [lib/large.rb]" => 0.2
    assert_fails 2, %r{several methods.*\nTry ('<top \(required\)> \[lib/(small|large).rb\]'(, |\.$)){2}},
      "report", "a.rbsight", "--method", "<top (required)>"
    ["large.rb", "<top (required)> [lib/large.rb]"].each do |name|
      method = json("--method", name)["method"]
      assert_in_delta 0.2, method["total"], 0.03
      assert_equal [1], method["lines"].map { _1["line"] }
    end
    %w[flamegraph speedscope firefox callgrind perfetto].each do |format|
      rbsight!("report", "a.rbsight", "-f", format, "-o", "out")
      assert_includes File.binread(path("out")), "[lib/large.rb]", format
    end
    rbsight!("report", "a.rbsight", "-o", "a.pb.gz")
    assert_equal collapsed("a.rbsight").keys.sort, collapsed("a.pb.gz").keys.sort
  end

  def test_tests
    profile <<~'RUBY'
      require "minitest/autorun"
      class ShopTest < Minitest::Test
        def self.test(name, &) = define_method("test_#{name}", &)
        test("a") { burn(0.05) }
        test("b") { burn(0.15) }
      end
    RUBY
    assert_totals "ShopTest#test_a" => 0.05, "ShopTest#test_b" => 0.15
  end

  def test_stored_blocks_are_their_own_and_the_others_belong_to_the_code_around_them
    profile <<~RUBY
      class Engine
        STEPS = []
        def self.initializer(&block) = STEPS << block
        initializer { [1].each { burn(0.05) } }
        initializer { [1].each { burn(0.15) } }
        [1].each { burn(0.1) }
      end
      Engine::STEPS.each(&:call)
    RUBY
    assert_totals "block in <class:Engine> [app.rb:5]" => 0.05, "block in <class:Engine> [app.rb:6]" => 0.15, "<class:Engine>" => 0.1
    assert_equal 3, totals.keys.grep(/Engine>/).size
    assert_in_delta 0.15, json("--method", "app.rb:6")["method"]["total"], 0.03
  end

  def test_a_method_that_is_defined_again
    write_file("patch.rb", "class Shop\n  alias_method :old, :price\n  def price = (old; burn(0.15))\nend\n")
    profile <<~RUBY
      class Shop
        def price = eval("burn(0.05)", binding, __FILE__, 99)
      end
      require "./patch"
      Shop.new.price
    RUBY
    assert_totals "Shop#price [app.rb]" => 0.05, "Shop#price [patch.rb]" => 0.2
  end

  def test_a_fork_that_changes_directory_runs_the_same_code
    profile "def work = burn(0.1)\nwork\nDir.chdir('/usr')\nProcess.wait(fork { work })"
    assert_in_delta 0.2, totals.fetch("Object#work"), 0.03
  end

  def test_installed_gemspecs_are_not_the_application
    write_file("gems/specifications/shop-1.0.gemspec", "i = 0; i += 1 while i < 5_000_000\nGem::Specification.new { |s| s.name = 'shop'; s.version = '1.0' }\n")
    profile 'Gem::Specification.load(File.expand_path("gems/specifications/shop-1.0.gemspec"))'
    ours = json["methods"].select { _1["owner"] == "application" }
    assert_equal ["app.rb"], ours.map { _1["file"] }.uniq
    assert_equal ["Gem::Specification.load"], totals.keys.grep(/Specification\.load\b/)
  end
end
