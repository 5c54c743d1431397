# frozen_string_literal: true

require_relative "production_helper"

# What is recorded of slow requests, and of the wait before a request.
class TailTest < ProductionTest
  SERVER = <<~RUBY
    require "rbsight/rack"
    APP = Rbsight::Middleware.new(->(env) { [200, {}, []] }, route: ->(env) { env["PATH_INFO"] })
    def get(path, more) = APP.call({"REQUEST_METHOD" => "GET", "PATH_INFO" => path}.merge(more))
  RUBY

  def test_the_slowest_of_a_minute_are_kept_under_their_ids_and_the_others_are_counted
    # The times are rbsight's own, and a busy machine must not change their order.
    result = script(<<~'RUBY')
      require "rbsight/rack"
      $now = Rbsight::Sampler.now
      Rbsight::Sampler.define_singleton_method(:now) { $now }
      app = Rbsight::Middleware.new(->(env) { $now += env["seconds"] * 10**9; [200, {}, []] }, route: ->(_) { "/a" })
      slow = Rbsight.keep_slow(over: 2, per_minute: 2, dir: "profiles")
      {"a" => 3, "b" => 2, "fast" => 1, "c" => 9, "d" => 2, "e" => 5, "long" => 60, "not an\nid" => 2}.each do |id, seconds|
        app.call("REQUEST_METHOD" => "GET", "HTTP_X_REQUEST_ID" => id, "seconds" => seconds)
      end
      print slow.stats.values_at(:kept, :dropped)
    RUBY
    assert_equal "[4, 3]", result.out
    assert_equal %w[GET-a GET-a-c GET-a-e GET-a-long], recordings.map { _1[/GET.*(?=\.rbsight)/] }.sort
    assert_includes report_json(recordings.grep(/-e\.rbsight/).first)["notes"].join, "Its id is e. Slow requests that this process has dropped so far: 3."
  end

  def test_the_wait_in_the_queue_comes_from_any_proxys_header
    script(SERVER + <<~'RUBY')
      Rbsight.keep_slow(over: 0, per_minute: 100, dir: "profiles")
      Rbsight.profile(out: "a.rbsight") do
        sent = Time.now.to_r
        sleep 0.1
        sent -= 100
        {"nginx" => "t=%.3f" % sent, "heroku" => (sent * 1000).to_i.to_s, "apache" => "t=#{(sent * 10**6).to_i} D=5", "ns" => (sent * 10**9).to_i.to_s,
         "old" => "t=1000000000", "future" => (sent + 500).to_i.to_s, "huge" => "1e999", "text" => "\xFF", "none" => nil}.each do |name, header|
          get("/#{name}", "HTTP_X_REQUEST_START" => header)
        end
        get("/upload", "HTTP_X_REQUEST_START" => "t=%.3f" % sent, "puma.request_body_wait" => 60_000)
      end
    RUBY
    waits = spans("queue", "a.rbsight").to_h { [_1.request.delete_prefix("GET /"), (_1.duration_ns / 1e9).floor(-1)] }
    assert_equal({"nginx" => 100, "heroku" => 100, "apache" => 100, "ns" => 100, "upload" => 40}, waits)
    assert_operator label_group(report_json("a.rbsight"), "endpoint", "GET /nginx")["queue_seconds"], :>=, 100
    assert_match(/It had waited 10\d{4} ms in the queue/, report_json(recordings.grep(/nginx/).first)["notes"].join)
  end
end
