# frozen_string_literal: true

require "redis-client"
require_relative "../rbsight"

module Rbsight
  # Counts the commands of redis-client, and so of redis-rb 5 and Sidekiq, by name. Keys and values are left out.
  module RedisMiddleware
    NAME = /\A[A-Za-z][A-Za-z._]{0,31}\z/
    # Outside a request, these are a worker's wait for work.
    BLOCKING = /\A(?:B[LRZ]|XREAD)/
    NAMES_MAX = 500

    @names = {}

    def self.name_of(word)
      @names.fetch(word) do
        next "(other)" unless word.is_a?(String) && word.ascii_only? && NAME.match?(word) && @names.size < NAMES_MAX

        @names[word] = word.upcase.freeze
      end
    end

    def call(command, _config)
      return super unless Sampler.running?

      name = RedisMiddleware.name_of(command.first)
      (BLOCKING.match?(name) && !Request.open?) ? super : Span.time(Span::REDIS, name) { super }
    end

    def call_pipelined(commands, _config)
      return super unless Sampler.running?

      Span.time(Span::REDIS, (RedisMiddleware.name_of(commands.dig(0, 0)) == "MULTI") ? "MULTI" : "PIPELINE") { super }
    end
  end
end

RedisClient.register(Rbsight::RedisMiddleware)
