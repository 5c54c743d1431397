# frozen_string_literal: true

module Rbsight
  module Routers
    # Roda has a tree of blocks for routes. A request begins at a leaf, and the work on the way there is labelled
    # with its branch. Of the path, only segments that the matchers spell out are kept; others become ":id".
    module Roda
      # Plugins redefine the matching methods in each application's own class, so that is the one to hook.
      def initialize(*)
        self.class.prepend(Matching) unless is_a?(Matching) || self.class.frozen?
        super
      end
      ruby2_keywords :initialize

      module Matching
        def on(*matchers)
          return super unless Sampler.running? && !Request.open?

          super { |*captures| Rbsight.label(Endpoint.labels(env, "#{rbsight_route(matchers)}/*")) { yield(*captures) } }
        end

        %i[is get post root _verb].each do |name|
          class_eval <<~RUBY, __FILE__, __LINE__ + 1
            def #{name}(*matchers)
              return super unless Sampler.running? && !Request.open?

              super { |*captures| Endpoint.measure(env, rbsight_leaf(matchers)) { yield(*captures) } }
            end
          RUBY
        end
        private :_verb

        private

        def rbsight_leaf(matchers)
          route = rbsight_route(matchers)
          return "#{route}/*" if remaining_path.size > 1

          route.empty? ? "/" : route
        end

        # Extends the route by what has been matched since the last call.
        def rbsight_route(matchers)
          matched = (@rbsight_rest || env["PATH_INFO"]).b.delete_suffix(remaining_path.b)
          @rbsight_rest = remaining_path
          spelled = matchers.flatten.grep(String).flat_map { _1.b.split("/") }
          names = matched.split("/").drop(1).map { (spelled.include?(_1) || rbsight_branch?(_1)) ? "/#{_1}" : "/:id" }
          @rbsight_route = "#{@rbsight_route}#{names.join}"
        end

        def rbsight_branch?(segment)
          roda_class.opts.values_at(:hash_branches, :hash_paths).any? { |spaces| spaces&.any? { |_, routes| routes.key?("/#{segment}") } }
        end
      end
    end

    hook(::Roda::RodaRequest, Roda) if defined?(::Roda::RodaRequest)
  end
end
