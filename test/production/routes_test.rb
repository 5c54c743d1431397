# frozen_string_literal: true

require_relative "production_helper"

# Each real framework is asked for paths that hold a secret.
class RoutesTest < ProductionTest
  RAILS = <<~RUBY
    require "logger"
    require "rails"
    require "action_controller/railtie"
    require "rbsight/rails" unless ENV["PLAIN"]
    class Later < Rails::Railtie
      initializer("later") { print "railtie " }
    end
    class Shop < Rails::Application
      config.root = Dir.pwd
      config.eager_load = false
      config.secret_key_base = "test"
      config.logger = Logger.new(nil)
      config.hosts.clear
    end
  RUBY

  # `setup` defines `app`. Gives what it printed, and the count of each endpoint's requests.
  def serve(setup, *requests, wrap: true)
    result = script(<<~RUBY)
      #{setup}
      require "rack/mock"
      require "rbsight/rack"
      client = Rack::MockRequest.new(#{wrap} ? Rbsight::Middleware.new(app) : app)
      ask = -> { #{requests.inspect}.map { client.request(*_1.split).then { |answer| [answer.status, answer.body] } } }
      plain = ask.()
      Rbsight.profile(out: "a.rbsight") do
        (profiled = ask.()) == plain or abort [plain, profiled].inspect
        await { (Thread.list - [Thread.current]).all?(&:stop?) }
      end
      print plain.map(&:first).join(" ")
    RUBY
    refute_includes File.binread(path("a.rbsight")), "secret"
    [result.out, spans("request", "a.rbsight").map(&:request).tally]
  end

  def test_sinatra
    needs_gems "sinatra"
    assert_equal ["200 200 200 404", {"GET /users/:name" => 2, "POST /files/*" => 1}], serve(<<~RUBY, "GET /users/secret", "GET /users/b", "POST /files/a/secret", "GET /secret")
      require "sinatra/base"
      app = Class.new(Sinatra::Base) do
        set environment: :production, protection: false
        get("/users/:name") { |name| spin(0.05); name }
        post("/files/*") { params["splat"].first }
      end
    RUBY
    assert_operator cpu_us("a.rbsight", "Object#spin", "--label", "endpoint=GET /users/:name"), :>, 50_000
  end

  def test_grape
    needs_gems "grape"
    assert_equal ["200 200 404", {"GET /api/users/:name" => 2}], serve(<<~RUBY, "GET /api/users/secret", "GET /api/users/b.txt", "GET /secret")
      require "logger"
      require "grape"
      app = Class.new(Grape::API) do
        prefix :api
        resource(:users) { get(":name") { params[:name] } }
      end
    RUBY
  end

  def test_roda
    needs_gems "roda"
    requests = ["GET /", "GET /users/secret/posts/7", "PUT /users/secret", "GET /files/secret/secret", "GET /admin/secret-1", "GET /secret"]
    endpoints = ["GET /", "GET /users/:id/posts/:id", "PUT /users/:id", "GET /files/*", "GET /admin/:id"].tally
    # Freezing swaps in faster matching methods.
    ["app", "app.freeze"].each do |ending|
      assert_equal ["200 200 200 200 200 404", endpoints], serve(<<~RUBY, *requests)
        require "roda"
        app = Class.new(Roda) do
          plugin :all_verbs
          plugin :hash_branches
          hash_branch("admin") { |r| r.is(/[a-z]+-1/) { "admin" } }
          route do |r|
            r.root { "root" }
            r.hash_branches
            r.on("users", String) do |name|
              spin(0.03)
              r.get("posts", Integer) { |id| "\#{name} \#{id}" }
              r.is { r.put { name } }
            end
            r.on("files") { r.get { r.remaining_path } }
          end
        end
        app = #{ending}.app
      RUBY
      assert_operator cpu_us("a.rbsight", "Object#spin", "--label", "endpoint=GET /users/:id/*"), :>, 0
    end
  end

  def test_hanami
    needs_gems "hanami-router"
    endpoints = {"GET /about" => 1, "GET /v1/users/:name" => 1, "GET /files/*path" => 1}
    assert_equal ["200 200 200 404", endpoints], serve(<<~RUBY, "GET /about", "GET /v1/users/secret", "GET /files/a/secret", "GET /secret")
      gem "hanami-router"
      require "hanami/router"
      show = ->(env) { [200, {}, [env["router.params"].inspect]] }
      app = Hanami::Router.new do
        get "/about", to: show
        scope("v1") { get "/users/:name", to: show }
        get "/files/*path", to: show
      end
    RUBY
  end

  def test_rails_without_patterns_names_only_actions_that_exist
    needs_gems "railties"
    requests = ["GET /posts/show/secret", "PURGE /posts/show/1", "GET /posts/secret/1"]
    assert_equal({"GET posts#show" => 1, "PURGE posts#show" => 1, "GET (no route)" => 1}, serve(RAILS + <<~RUBY, *requests, wrap: false).last)
      ActionDispatch::Request.undef_method(:route_uri_pattern)
      ActionDispatch::Request::HTTP_METHOD_LOOKUP["PURGE"] = :purge
      app = Shop.initialize!
      app.deprecators.silence { app.routes.draw { match ":controller/:action/:id", via: :all } }
      class PostsController < ActionController::Base
        def show = head(:ok)
      end
    RUBY
  end

  def test_the_middleware_alone_takes_the_routes_of_rails
    needs_gems "railties"
    assert_equal({"GET /posts/:id" => 1}, serve("ENV['PLAIN'] = '1'\n" + RAILS + <<~RUBY, "GET /posts/secret").last)
      app = Shop.initialize!
      app.routes.draw { get "/posts/:id" => "posts#show" }
      class PostsController < ActionController::Base
        def show = head(:ok)
      end
    RUBY
  end

  def test_a_live_action_is_one_request_on_its_own_thread
    needs_gems "railties"
    assert_equal ["railtie 200", {"GET /feed/:name" => 1}], serve(RAILS + <<~RUBY, "GET /feed/secret", wrap: false)
      app = Shop.initialize!
      app.routes.draw { get "/feed/:name" => "feeds#show" }
      class FeedsController < ActionController::Base
        include ActionController::Live
        def show
          response.stream.write("first")
          spin(0.2)
          response.stream.write("second")
          response.stream.close
        end
      end
    RUBY
    assert_operator cpu_us("a.rbsight", "FeedsController#show", "--label", "endpoint=GET /feed/:name"), :>, 150_000
    assert_operator spans("request", "a.rbsight").first.duration_ns, :>=, 0.2e9
  end

  def test_initializers_keep_their_order_and_may_set_permit
    needs_gems "railties"
    write_file("config/initializers/own.rb", <<~RUBY)
      print "application "
      Rails.application.config.rbsight.permit = ->(_) { true } unless ENV["PLAIN"]
    RUBY
    program = RAILS + <<~RUBY
      app = Shop.initialize!
      puts app.initializers.tsort.map(&:name).join(" ")
      print Rack::MockRequest.new(app).get("/?rbsight").headers["x-rbsight-status"]
    RUBY
    plain, profiled = [{"PLAIN" => "1"}, {}].map { script(program, env: _1).out }
    assert_match(/\Arailtie application /, plain)
    assert_equal "#{plain}404", profiled
  end
end
