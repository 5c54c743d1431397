# frozen_string_literal: true

module Rbsight
  # The kinds of Sampler.span, as the extension's spans.h numbers them.
  module Span
    REQUEST = 0
    QUEUE = 1
    QUERY = 2
    VIEW = 3
    REDIS = 4
    HTTP = 5
    TEST = 6
    SETUP = 7
    TEARDOWN = 8
    FIXTURES = 9
    FACTORY = 10

    # Counts the block as one statement.
    def self.time(kind, text)
      started = Sampler.now
      yield
    ensure
      Sampler.span(kind, text, 0, started, Sampler.now) if started
    end
  end
end
