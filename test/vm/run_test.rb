# frozen_string_literal: true

require_relative "vm_helper"

class VmRunTest < VmTest
  def test_names_from_outside_equal_those_from_inside
    outside = with_fixture("system", "zoo.rb") { threads_by_name(dump(_1)).except("", "deep") }
    rbsight!("run", "-q", "-o", "zoo.rbsight", "--", RUBY, fixture("zoo.rb"), "linger")
    inside = collapsed("zoo.rbsight", "--metric", "wall").keys
    assert_operator outside.size, :>, 40
    outside.each { |name, thread| assert_includes inside, thread["frames"].map { _1["function"] }.reverse, name }
  end
end
