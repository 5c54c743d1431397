# frozen_string_literal: true

require "net/http"

module Redmine
  # Seeded requests for the seeded data. They only read, so any number of servers may share the database.
  class Mix
    ISSUES = 20_000
    PROJECTS = 8
    WIKI_PAGES = 5
    WORDS = %w[
      account adapter archive backup billing browser cache calendar cluster column comment config cursor dashboard deadline
      deploy dialog digest domain draft editor export filter folder gateway header import index invoice journal layout
      ledger locale login mailer menu migration mobile network notice order password payment plugin preview printer queue
      receipt release report request schedule schema server session socket storage template theme ticket timeout token
      upload version warning widget window wizard worker
    ].freeze
    # How many of each hundred requests, on average.
    SHARES = {issue: 38, list: 25, wiki: 14, project: 8, api: 8, roadmap: 4, search: 3}.freeze

    def initialize(seed: 1, only: SHARES.keys)
      @random = Random.new(seed)
      @kinds = only.flat_map { [_1] * SHARES.fetch(_1) }
    end

    # The next request, as its kind and its path.
    def draw
      kind = @kinds.sample(random: @random)
      [kind, path(kind, "/projects/project-#{@random.rand(1..PROJECTS)}")]
    end

    # Sends the next `count` requests, and returns the seconds that each took, by kind. Raises unless all succeed.
    def send_to(port, count, clients: 1, pause: 0)
      requests = Queue.new(Array.new(count) { draw }).close
      answers = Array.new(clients) do
        Thread.new do
          Thread.current.report_on_exception = false
          Enumerator.produce { requests.pop }.lazy.take_while(&:itself).map do |kind, path|
            [kind, seconds_for { Mix.get(port, path) }].tap { sleep pause }
          end.to_a
        end
      end
      answers.flat_map(&:value).group_by(&:first).transform_values { _1.map(&:last) }
    end

    def self.get(port, path)
      response = Net::HTTP.start("127.0.0.1", port, nil, read_timeout: 300, max_retries: 0) { _1.get(path) }
      (response.code == "200") ? response.body : raise("GET #{path} gave #{response.code}")
    end

    private

    def path(kind, project)
      case kind
      when :issue then "/issues/#{@random.rand(1..ISSUES)}"
      when :list then "#{project}/issues?page=#{@random.rand(1..20)}"
      when :wiki then "#{project}/wiki/Page#{@random.rand(1..WIKI_PAGES)}"
      when :project then project
      when :api then "#{project}/issues.json?page=#{@random.rand(1..20)}"
      when :roadmap then "#{project}/roadmap"
      when :search then "/search?issues=1&q=#{WORDS.sample(random: @random)}#{@random.rand(100)}"
      end
    end

    def seconds_for
      began = Process.clock_gettime(Process::CLOCK_MONOTONIC)
      yield
      Process.clock_gettime(Process::CLOCK_MONOTONIC) - began
    end
  end
end
