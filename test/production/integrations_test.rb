# frozen_string_literal: true

require_relative "production_helper"

class IntegrationsTest < ProductionTest
  def requests = report_json(merged)["labels"].to_h { _1.values_at("value", "requests") }

  def test_rack_names_routes_and_not_paths
    needs_gems "rack"
    result = script(<<~RUBY)
      require "rack"
      require "rbsight/rack"
      Rbsight.continuous(dir: "profiles")
      app = ->(env) { [env["PATH_INFO"].start_with?("/missing") ? 404 : 200, {}, ["body"]] }
      client = ->(**options) { Rack::MockRequest.new(Rack::Lint.new(Rbsight::Middleware.new(app, options))) }
      %w[/v1/users/7/posts /v1/users/a%40b.example/posts].each { client.().get(_1) }
      client.().request("WORD", "/")
      client.(route: ->(_) { "/named" }).post("/7")
      print client.().get("/a?rbsight").body, client.(permit: ->(_) { raise "broken" }).get("/a?rbsight").body
      print client.(permit: ->(_) { true }).get("/a", "HTTP_X_RBSIGHT" => "1").body[0, 15]
    RUBY
    assert_equal({"GET (no route)" => 5, "POST /named" => 1, "(other) (no route)" => 1}, requests)
    assert_equal "bodybody<!doctype html>", result.out
    assert_match(/\Arbsight: .*permit: raised RuntimeError at \S+:\d+:in .*\n\z/, result.err)
  end

  # Rack::Builder#freeze_app freezes each middleware.
  def test_a_frozen_middleware_whose_callbacks_raise_warns_once_of_each
    result = script(<<~RUBY)
      require "rbsight/rack"
      Rbsight.continuous(dir: "profiles")
      middleware = Rbsight::Middleware.new(->(_) { [200, {}, []] }, route: ->(env) { raise env.inspect }, permit: ->(_) { raise NotImplementedError, "later" }).freeze
      3.times { print middleware.call("REQUEST_METHOD" => "GET", "HTTP_COOKIE" => "sid=secret", "HTTP_X_RBSIGHT" => "1").first }
    RUBY
    assert_equal "200200200", result.out
    assert_equal ["permit: raised NotImplementedError", "route: raised RuntimeError"],
      result.err.lines(chomp: true).map { _1[/\Arbsight: the middleware's (.*?) at /, 1] }
    refute_includes result.err, "sid=secret"
    assert_equal({"GET (no route)" => 3}, requests)
  end

  def test_rack_bounds_its_endpoints_and_scanners_use_none_up
    assert_equal '[201, ["(other)"], ["GET /hr", "(other)"]]', script(<<~RUBY).out
      require "rbsight/rack"
      Rbsight.continuous(dir: "profiles")
      Rbsight.singleton_class.prepend(Module.new { def label(labels) = super(labels).tap { ($seen ||= []) << labels[:endpoint] } })
      middleware = Rbsight::Middleware.new(->(env) { [env["status"], {}, []] }, route: ->(env) { env["PATH_INFO"] })
      [["/x", 404], ["/", 200], ["/", 200]].each do |prefix, status|
        ("aa".."zz").each { middleware.call("REQUEST_METHOD" => "GET", "PATH_INFO" => prefix + _1, "status" => status) }
      end
      print [$seen[0, 676].uniq.size, $seen[676, 676].uniq, $seen[2 * 676 + 199, 2]].inspect
    RUBY
  end

  def test_unusual_calls_work_as_they_do_without_the_integrations
    needs_gems "activesupport", "opentelemetry-api"
    assert_equal "ran", script(<<~RUBY).out
      require "logger"
      require "rbsight/active_record"
      require "rbsight/opentelemetry"
      Rbsight.continuous(dir: "profiles")
      [Time.now, nil].each { ActiveSupport::Notifications.publish("sql.active_record", _1, _1, "id", {sql: "SELECT 1"}) }
      OpenTelemetry::Trace.with_span(nil) { print "ran" }
    RUBY
  end

  def test_a_session_of_chosen_threads_counts_the_queries_of_one_that_has_ended
    needs_gems "activesupport"
    script(<<~RUBY)
      require "logger"
      require "rbsight/active_record"
      gate = Queue.new
      chosen, other = %w[chosen other].map do |job|
        Thread.new { gate.pop; Rbsight.request(job: job) { 30.times { ActiveSupport::Notifications.instrument("sql.active_record", sql: "SELECT 1") {} } } }
      end
      await { gate.num_waiting == 2 }
      Rbsight.profile(out: "a.rbsight", threads: [chosen]) { gate.close; [chosen, other].each(&:join) }
    RUBY
    assert_equal [["chosen", 1, 30]], report_json("a.rbsight")["labels"].map { _1.values_at("value", "requests", "queries") }
  end

  def test_opentelemetry_ids_reach_the_backend
    needs_gems "opentelemetry-sdk"
    needs_push
    ids = JSON.parse(script(<<~RUBY, env: {"OTEL_TRACES_EXPORTER" => "none"}).out)
      require "opentelemetry/sdk"
      require "rbsight/opentelemetry"
      OpenTelemetry::SDK.configure
      tracer = OpenTelemetry.tracer_provider.tracer("test")
      %i[outer inner attached].each { |name| eval "def \#{name}(span) = spin(0.1).then { [span.context.hex_trace_id, span.context.hex_span_id] }" }
      ids = {}
      Rbsight.profile(out: "a.rbsight") do
        tracer.in_span("outer") { |span| tracer.in_span("inner") { ids[:inner] = inner(_1) }; ids[:outer] = outer(span) }
        OpenTelemetry::Context.attach(OpenTelemetry::Trace.context_with_span(span = tracer.start_span("server")))
        Rbsight.request(endpoint: "GET /") { ids[:attached] = attached(span) }
      end
      puts ids.to_json
    RUBY
    server = backend
    %w[pyroscope otlp].each { rbsight!("push", "a.rbsight", "--to", "#{_1}=#{server.url}", env: BASE_ENV) }
    ids.each do |name, pair|
      samples = server.accepted.first.profile.samples.select { _1.stack.include?("Object##{name}") }
      assert_equal [pair], samples.map { _1.labels.values_at("trace_id", "span_id") }.uniq
    end
    assert_equal ids.values.sort, server.accepted.last.profile[:links].sort
  end

  SIDEKIQ_APP = <<~'RUBY'
    require "sidekiq"
    require "rbsight/sidekiq"

    class OwnProfileJob
      include Sidekiq::Job
      ARRIVED = Queue.new
      25.times { |number| class_eval "def work_#{number} = (sleep 0.01 until ARRIVED.size == 25; sleep 0.3)" }

      def perform(number)
        Rbsight.profile(out: "job-#{number}.rbsight", threads: [Thread.current]) { ARRIVED << number && send("work_#{number}") }
        File.write("done-#{number}", "")
      end
    end

    ActiveJob::Base.queue_adapter = :sidekiq
    DigestJob.after_perform { File.write("done-#{job_id}", "") }
    25.times { OwnProfileJob.perform_async(_1) }
    3.times { DigestJob.perform_later }
    DigestJob.perform_now
  RUBY

  def test_sidekiq_and_active_job
    needs_gems "sidekiq", "railties", "activerecord", "activejob", "sqlite3"
    start_redis
    capture!(RUBY, File.join(APP, "seed.rb"))
    write_file("jobs.rb", "require 'logger'\nrequire 'rails'\nrequire 'sidekiq/rails'\nrequire #{File.join(APP, "application").inspect}\n#{SIDEKIQ_APP}")
    sidekiq = start(*gem_command("sidekiq"), "-r", "./jobs.rb", "-c", "25", "-e", "production", env: {"REDIS_URL" => "unix://#{path("redis")}", "RBSIGHT_DIR" => "profiles"})
    wait_until("the jobs", timeout: 120) { log.include?("Error") ? flunk(log) : Dir[path("done-*")].size == 29 }
    assert stop(sidekiq).success?, log

    25.times do |number|
      assert_equal ["OwnProfileJob#work_#{number}"], collapsed("job-#{number}.rbsight", "--metric", "wall").keys.flatten.grep(/#work_/).uniq
    end
    assert_equal({"OwnProfileJob" => 25, "DigestJob" => 4}, requests)
    assert_includes report_json(merged)["findings"].map { _1["message"] }, "DigestJob: 51 queries per request; 50 from Blog#author_names"
  end
end
