# frozen_string_literal: true

# The program that the recordings here were made of.
class Report
  ROWS = []

  def render = ROWS << 20_000.times.sum.to_s * 100

  def query = IO.select(nil, nil, nil, 0.01)
end

work = -> { 40.times { Report.new.tap(&:render).query } }
Thread.new { defined?(Rbsight) ? Rbsight.label(job: "report", &work) : work.call }.tap { _1.name = "worker" }.join
