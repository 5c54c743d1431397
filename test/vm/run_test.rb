# frozen_string_literal: true

require_relative "vm_helper"

class VmRunTest < VmTest
  def test_names_from_outside_equal_those_from_inside
    outside, inside = %w[record run].map do |command|
      rbsight!(command, "-q", "-o", "#{command}.rbsight", "--", RUBY, fixture("zoo.rb"), "linger")
      stacks = collapsed("#{command}.rbsight", "--metric", "wall").keys.select { _1.first.start_with?("block") }
      # A name has its file only where the recording has a namesake.
      stacks.select { _1.last == "Kernel#sleep" && _1.size < 100 }.map { |frames| frames.map { _1.sub(/ \[.*\]\z/, "") } }
    end
    assert_operator outside.size, :>, 30
    assert_equal [[], []], [outside - inside, inside - outside]
  end
end
