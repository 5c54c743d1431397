# frozen_string_literal: true

module Rbsight
  # The labels of a web request. A path may hold names and tokens, so they come from the route that matched it.
  module Endpoint
    NO_ROUTE = "(no route)"
    ROUTES_MAX = 2000
    # A client may send any word as the method.
    METHODS = %w[GET HEAD POST PUT PATCH DELETE OPTIONS TRACE CONNECT QUERY LINK UNLINK PURGE SEARCH REPORT PROPFIND PROPPATCH MKCOL
      COPY MOVE LOCK UNLOCK].to_h { [_1, _1] }.freeze
    # The file in routers/ for each framework's module.
    ROUTERS = {Rails: "rails", Sinatra: "sinatra", Grape: "grape", Roda: "roda", Hanami: "hanami"}.freeze

    @known = {}

    class << self
      def method_of(env) = METHODS.fetch(env["REQUEST_METHOD"], "(other)")

      # Counts the block as a request to `route`, a String.
      def measure(env, route, &block) = Request.measure(labels(env, route), env, &block)

      # The same Hash each time, so that a request allocates none.
      def labels(env, route)
        by_method = @known[route] || ((@known.size < ROUTES_MAX) ? @known[route] = {} : {})
        method = method_of(env)
        by_method[method] ||= {endpoint: "#{method} #{route.delete_suffix("(.:format)")}"}.freeze
      end

      # Hooks into the routers that the program has loaded, and says whether there is any.
      def follow_routers
        ROUTERS.each { |framework, file| require_relative "routers/#{file}" if Object.const_defined?(framework) }
        Routers.any?
      end
    end
  end

  # A label must be in place before the work that it names, so a request begins where its route has just been chosen.
  module Routers
    class << self
      def hook(router, hooks)
        router.prepend(hooks)
        @any = true
      end

      def any? = defined?(@any) ? true : false
    end
  end
end
