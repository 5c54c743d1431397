# frozen_string_literal: true

# A suite with a slow set-up, and a test that sleeps.
require "minitest/autorun"
require_relative "../lib/rbsight/minitest"

class InvoiceTest < Minitest::Test
  def setup
    @prices = Array.new(200_000) { |index| (index * 7919 % 1000).to_s }.map(&:to_i)
  end

  def test_total
    assert_allocations_at_most(0) { @prices.sum }
  end

  def test_discount
    assert_equal 999, @prices.max
  end

  def test_reminder
    sleep 0.4
    refute_empty @prices
  end
end
