# frozen_string_literal: true

require_relative "sampler_helper"

class AllocationBudgetTest < SamplerTest
  # The first call fills the VM's caches and autoloads a file, while another thread allocates and the GC runs.
  def test_the_count_is_exact_from_the_first_call
    skip_if_portable("the VM's layout")
    write_file("lazy.rb", "module Lazy; LIST = Array.new(100) { Object.new }; def self.make = Object.new; end")
    program = <<~RUBY
      require "rbsight/testing/budgets"
      autoload :Lazy, "./lazy"
      def work
        Lazy.make
        3.times { Thread.pass; Object.new }
        GC.start
      end
      Thread.new { loop { Object.new; Thread.pass } }
      budgets = Rbsight::Testing::Budgets
      results = [4, 3].map { |most| budgets.allocations(most) { work } }
      results << budgets.allocations(0) { @kept ||= Object.new } << budgets.allocations(0, warm_up: true) { @also ||= Object.new }
      require "json"
      puts JSON.generate(results)
    RUBY
    expected = [nil, "Expected at most 3 allocations, but there were 4:\n      3  app.rb:5\n      1  lazy.rb:1",
      "Expected at most 0 allocations, but there was 1:\n      1  app.rb:11", nil]
    assert_equal expected, run_with_api(program)
    assert_equal expected, profile(program, "--alloc", ruby: jit_flags.first(1))
  end
end
