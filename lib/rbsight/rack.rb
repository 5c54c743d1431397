# frozen_string_literal: true

require_relative "../rbsight"
require_relative "on_demand"

module Rbsight
  # Rack middleware that labels each request with its endpoint, and returns a request's profile on demand.
  class Middleware
    ENDPOINTS_MAX = 200
    OTHER = {endpoint: "(other)"}.freeze
    ASKING = /(?:\A|&)rbsight(?:=|&|\z)/n
    private_constant :ENDPOINTS_MAX, :OTHER, :ASKING

    # `route` and `permit` are called with the Rack environment. `route: false` leaves labels to another layer.
    def initialize(app, options = {})
      @app = app
      @endpoints = {}
      @tried = {}
      @warned = {}
      @route = callback(options, :route)
      @permit = callback(options, :permit)
      @framework_counts = @route != false && Endpoint.follow_routers
      unknown = options.keys - %i[route permit]
      Extension.tell("the middleware ignores #{unknown.first.inspect}; its options are route, permit") if unknown.any?
    end

    def call(env)
      Queueing.note_arrival(env)
      (@permit && asks?(env) && permitted?(env)) ? profile(env) : serve(env)
    end

    private

    def callback(options, name)
      value = options[name]
      return value if !value || value.respond_to?(:call)

      Extension.tell("#{name}: takes something to call, such as ->(env) { ... }, and is ignored")
    end

    def serve(env)
      return @app.call(env) if @route == false || !Sampler.running?

      route = ask(@route, env, "route")
      return serve_route(env, route) if route

      @framework_counts ? @app.call(env) : Endpoint.measure(env, Endpoint::NO_ROUTE) { @app.call(env) }
    end

    def serve_route(env, route)
      name = "#{Endpoint.method_of(env)} #{route}"
      known = @endpoints[name]
      response = Request.measure(known || trial_labels(name), env) { @app.call(env) }
      admit(name, response) unless known
      response
    end

    # Scanners must neither use up the names nor make up new ones without end.
    def trial_labels(name)
      return @tried.fetch(name, OTHER) if @tried.size >= ENDPOINTS_MAX || @endpoints.size >= ENDPOINTS_MAX

      @tried[name] ||= {endpoint: name}
    end

    def admit(name, response)
      status, = response
      return if @endpoints.size >= ENDPOINTS_MAX || status.to_i.between?(400, 499)

      @endpoints[name] = @tried.delete(name) || {endpoint: name}
    end

    def asks?(env)
      env.key?("HTTP_X_RBSIGHT") || ASKING.match?(env["QUERY_STRING"].to_s.b)
    end

    def permitted?(env)
      Rbsight.available? && ask(@permit, env, "permit")
    end

    def ask(callback, env, name)
      callback&.call(env)
    rescue StandardError, ScriptError => error
      first = !@warned[name]
      @warned[name] = true
      # Not its message, which may quote the request, cookies and all.
      Extension.tell("the middleware's #{name}: raised #{error.class} at #{error.backtrace&.first}") if first
      nil
    end

    def profile(env)
      demand = OnDemand.new
      demand.follow ? demand.answer(env) { serve(env) } : serve(env)
    end
  end
end

Rbsight::Continuous.start_from_environment
