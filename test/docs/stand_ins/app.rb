# frozen_string_literal: true

# The manual's "app.rb". It has the methods, threads and labels that the pages ask for.
class Api
  def query
    stop = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) + 0.04
    1000.times { Array.new(20) { "row" * 100 } } while Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) < stop
    sleep 0.02
  end
end

def request(&work) = defined?(Rbsight) ? Rbsight.label(endpoint: "GET /posts", &work) : work.call

sleep Float(ENV.fetch("BOOT", 0))
threads = ["puma srv tp 001", "web-0"].map { |name| Thread.new { request { 2.times { Api.new.query } } }.tap { _1.name = name } }
Api.new.query
threads.each(&:join)
