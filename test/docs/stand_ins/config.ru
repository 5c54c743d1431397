# frozen_string_literal: true

# The manual's server. Rails takes seconds to boot, so it stands in only where a page shows its output.
if ENV["RAILS_APP"]
  require File.join(ENV["RAILS_APP"], "application")
  run Rails.application
else
  require "rbsight/rack"
  use Rbsight::Middleware, route: ->(env) { env["PATH_INFO"] }
  kept = []
  run(lambda do |env|
    stop = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) + 0.02
    Array.new(1000) { |index| index * 2 } while Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) < stop
    kept << Array.new(2000) { "row" * 100 }
    sleep Float(ENV.fetch("RBSIGHT_SLOW", 0)) if env["PATH_INFO"] == "/feed"
    [200, {}, []]
  end)
end
