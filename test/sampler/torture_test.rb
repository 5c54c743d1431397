# frozen_string_literal: true

require_relative "../test_helper"
require_relative "../torture/trial"
require_relative "portable"

# bin/torture also has the steps that can crash Ruby itself.
class TortureTest < RbsightTest
  def test_random_mixes_run_as_they_do_unprofiled
    ruby = Torture::Ruby.at(RUBY)
    mixes = (1..10).map { Torture::Mix.new(_1, ruby, rough: false) }
    mixes.each do |mix|
      mix.options.select! { Portable.has?(_1) }
      mix.env["TORTURE_NO_NATIVE"] = "1" unless Portable.native?
    end
    trials = mixes.map { Torture::Trial.new(_1, replays: 1, timeout: 30) }
    trials.each { |trial| assert_equal :passed, trial.verdict, -> { trial.to_s } }
  end
end
