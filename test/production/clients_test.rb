# frozen_string_literal: true

require_relative "production_helper"

class ClientsTest < ProductionTest
  SERVER = <<~'RUBY'
    require "socket"
    server = TCPServer.new("127.0.0.1", 0)
    Thread.new do
      loop do
        client = server.accept
        status = client.gets("\r\n\r\n").include?("/fail") ? 500 : 200
        sleep 0.05
        client.write("HTTP/1.1 #{status} x\r\nContent-Length: 2\r\nConnection: close\r\n\r\nok")
        client.close
      end
    end
    URL = "http://user:secret@127.0.0.1:#{server.addr[1]}"
  RUBY

  def counts(kind) = spans(kind, "a.rbsight").group_by { [_1.request, _1.text] }.transform_values { _1.sum(&:count) }

  def test_http_calls_count_once_by_method_and_host
    needs_gems "faraday", "excon"
    result = script(SERVER + <<~'RUBY')
      %w[net_http faraday excon].each { require "rbsight/#{_1}" }
      Rbsight.profile(out: "a.rbsight") do
        Rbsight.request(job: "net") { print Net::HTTP.get(URI("#{URL}/secret?secret")) }
        Rbsight.request(job: "faraday") { print Faraday.new(URL) { _1.request :rbsight }.delete("/secret").body }
        Rbsight.request(job: "excon") { print Excon.get("#{URL}/secret").body }
        Rbsight.request(job: "retries") do
          Excon.get("#{URL}/fail", expects: 200, idempotent: true, retry_limit: 3)
        rescue Excon::Error::InternalServerError
          print "failed"
        end
      end
    RUBY
    assert_equal ["okokokfailed", ""], [result.out, result.err]
    assert_equal({["net", "CONNECT 127.0.0.1"] => 1, ["net", "GET 127.0.0.1"] => 1, ["faraday", "DELETE 127.0.0.1"] => 1,
                  ["excon", "GET 127.0.0.1"] => 1, ["retries", "GET 127.0.0.1"] => 3}, counts("http"))
    spans("http", "a.rbsight").reject { _1.text.start_with?("CONNECT") }.each { assert_operator _1.duration_ns, :>=, _1.count * 0.05e9 }
    refute_includes File.binread(path("a.rbsight")), "secret"
  end

  def test_redis_commands_count_by_name
    needs_gems "redis-client"
    start_redis
    result = script(<<~RUBY)
      require "rbsight/redis"
      redis = RedisClient.new(path: "redis", timeout: 60)
      redis.call("PING")
      Rbsight.profile(out: "a.rbsight") do
        redis.blocking_call(60, "BRPOP", "secret", 0.01)
        Rbsight.request(job: "J") do
          redis.call(:set, "secret", "secret")
          3.times { print redis.call("GET", "secret") }
          redis.pipelined { |batch| 2.times { batch.call("GET", "secret") } }
          redis.multi { _1.call("DEL", "secret") }
          redis.call("a secret") rescue print $!.class
        end
      end
    RUBY
    assert_equal "#{"secret" * 3}RedisClient::CommandError", result.out
    assert_equal({"SET" => 1, "GET" => 3, "PIPELINE" => 1, "MULTI" => 1, "(other)" => 1}.transform_keys { ["J", _1] }, counts("redis"))
    refute_includes File.binread(path("a.rbsight")), "secret"
  end
end
