# frozen_string_literal: true

module Rbsight
  module Routers
    # Hanami's router does not tell which route it chose, so this looks in its tables, in the same order.
    module Hanami
      def call(env)
        route = rbsight_route(env) if Sampler.running?
        route ? Endpoint.measure(env, route) { super(env) } : super
      end

      private

      # Nil for a mounted application, which may have routes of its own, and where nothing matches.
      def rbsight_route(env)
        method = env["REQUEST_METHOD"]
        path = env["PATH_INFO"]
        return path if @fixed[method]&.key?(path)

        node = path.split("/").drop(1).reduce(@variable[method]&.root) { |parent, segment| parent&.get(segment) }
        # Leaf#match would overwrite parameters that another thread is about to read.
        pattern = node.instance_variable_get(:@leaves)&.map { _1.__send__(:matcher) }&.find { _1.match(path) }
        return pattern.to_s if pattern

        # Matching a mount would change the environment.
        globs = @globs_and_mounts.grep(::Hanami::Router::GlobbedPath)
        globs.find { _1.endpoint_and_params(env).any? }&.instance_variable_get(:@path)&.to_s
      rescue
        Endpoint::NO_ROUTE
      end
    end

    hook(::Hanami::Router, Hanami) if defined?(::Hanami::Router)
  end
end
