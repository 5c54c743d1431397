# frozen_string_literal: true

require_relative "../test_helper"

# A recording made by any release opens, whole, in every later one. Never replace these files: add new ones.
class ReleasedTest < RbsightTest
  TOTALS = JSON.parse(File.read(File.join(__dir__, "totals.json")))

  Dir[File.join(__dir__, "*.rbsight")].each do |file|
    name = File.basename(file, ".rbsight")

    define_method(:"test_#{name}_has_its_totals") do
      TOTALS.fetch(name).each do |metric, total|
        assert_in_delta total, collapsed(file, "--metric", metric).values.sum, total / 1000.0, metric
      end
    end

    define_method(:"test_#{name}_has_its_names") do
      assert_equal "", rbsight!("report", file).err
      assert_operator total_under(collapsed(file, "--metric", "wall", "--thread", "worker", "--lines"), /Report#query .*app\.rb:9/), :>, 300_000
    end
  end

  def test_labels
    assert_operator total_under(collapsed(File.join(__dir__, "run.rbsight"), "--metric", "wall", "--label", "job=report"), "Report#query"), :>, 0
  end
end
