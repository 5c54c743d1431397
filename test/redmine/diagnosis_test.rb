# frozen_string_literal: true

require_relative "../viewer/viewer_helper"
require_relative "server"

# Rails' own log is the truth for the numbers, and Redmine's source for the findings.
class RedmineDiagnosisTest < RbsightTest
  include Browsers

  ENDPOINTS = {
    issue: ["GET /issues/:id", "IssuesController#show"], api: ["GET /projects/:project_id/issues", "IssuesController#index"],
    roadmap: ["GET /projects/:project_id/roadmap", "VersionsController#index"], search: ["GET (/projects/:id)/search", "SearchController#index"]
  }.freeze
  COMPLETED = /Processing by (\S+).*?Completed 200 OK in (\d+)ms.*?ActiveRecord: ([\d.]+)ms \((\d+) queries, (\d+) cached/m
  REQUESTS = 5

  def setup
    skip "Redmine is not set up; bin/redmine setup does that" unless Redmine::Site.ready?
    capture!("make", "-s", "-C", ROOT, "extension", "RUBY=#{Redmine::Site.ruby}", timeout: 600)
  end

  # One test, since the server takes seconds to boot.
  def test_the_numbers_agree_with_the_log_and_the_findings_name_the_causes
    Redmine::Server.run(%i[continuous], dir) do |(server)|
      waited = ENDPOINTS.keys.to_h { Redmine::Mix.new(only: [_1]).send_to(server.port, REQUESTS).first }
      server.stop
      @recordings = server.recordings
      logged = server.rails_log.scan(COMPLETED).group_by(&:shift).transform_values { |rows| rows.map { _1.map(&:to_f) }.transpose }
      ENDPOINTS.each { |kind, (_, action)| check_numbers(kind, *logged.fetch(action), waited.fetch(kind)) }
      check_findings
      assert_page_agrees(*@recordings, at_least: 5000)
    end
  end

  private

  def report(kind) = (@reports ||= {})[kind] ||= report_json(*@recordings, "--label", "endpoint=#{ENDPOINTS[kind].first}")

  # A request encloses what Rails times, and lies within the client's wait, however busy the machine is. Rails rounds
  # to milliseconds, and adds the schema's queries to a first request's database time.
  def check_numbers(kind, request_ms, database_ms, queries, cached, waited)
    row = report(kind)["labels"].find { _1["key"] == "endpoint" }
    assert_equal [REQUESTS, queries.sum - cached.sum], row.values_at("requests", "queries")
    {"p50_seconds" => 2, "p95_seconds" => 4}.each do |key, rank|
      assert_includes (0.97 * (request_ms.sort[rank] - 0.5) / 1000)..(1.03 * waited.sort[rank]), row[key], "#{kind} #{key}"
    end
    assert_in_epsilon database_ms.sum / 1000, row["query_seconds"], 0.05 if kind == :search
  end

  def repeats(kind) = report(kind)["findings"].select { _1["kind"] == "repeated_queries" }

  def check_findings
    scan = report(:search)["findings"].first
    assert_equal "slow_query", scan["kind"]
    assert_match(/fetch_ranks_and_ids.*description ILIKE/, [scan["message"], *scan["evidence"]].join)
    assert_equal "ApplicationHelper#parse_redmine_links", repeats(:issue).first["culprit"]["function"]
    assert_match(/^25 times per request.*custom_values/, repeats(:api).flat_map { _1["evidence"] }.join("\n"))

    preloads = report(:roadmap)["statements"].select { _1["function"] == "VersionsController#index" && _1["kind"] == "query" }
    assert_operator preloads.size, :>=, 5
    refute_includes repeats(:roadmap).map { _1["victim"]["function"] }, "VersionsController#index"
  end
end
