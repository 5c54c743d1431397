# frozen_string_literal: true

require File.expand_path("config/environment")

# What a worker holds after a full collection. It is answered outside Rails, so asking makes no controller.
memory = lambda do
  3.times { GC.start }
  rss_kb = File.read("/proc/self/status")[/^VmRSS:\s*(\d+)/, 1].to_i
  {pid: Process.pid, rss_kb: rss_kb, controllers: ObjectSpace.each_object(ActionController::Base).count,
   objects: GC.stat(:heap_live_slots), heap_pages: GC.stat(:heap_allocated_pages)}
end

run lambda { |env|
  (env["PATH_INFO"] == "/_memory") ? [200, {}, [JSON.generate(memory.call)]] : Rails.application.call(env)
}
