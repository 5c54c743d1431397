# frozen_string_literal: true

require_relative "../test_helper"
require_relative "server"

class RedmineTest < RbsightTest
  REQUESTS = 40
  SUMMARY = /^[\d.]+ s, 2 processes, .* samples\b/

  def setup
    skip "Redmine is not set up; bin/redmine setup does that" unless Redmine::Site.ready?
    capture!("make", "-s", "-C", ROOT, "extension", "RUBY=#{Redmine::Site.ruby}", timeout: 600)
  end

  # One test, since each server takes seconds to boot.
  def test_a_profiled_worker_gives_a_summary_and_keeps_no_controller_alive
    Redmine::Server.run(%i[unprofiled run continuous], dir) do |unprofiled, run, continuous|
      [unprofiled, run, continuous].each { Redmine::Mix.new.send_to(_1.port, REQUESTS) }
      controllers = [unprofiled, run, continuous].to_h { [_1.mode, _1.memory[:controllers]] }
      assert_equal controllers.transform_values { controllers[:unprofiled] }, controllers

      endings = [unprofiled, run, continuous].map(&:stop).map { _1.exitstatus || 128 + _1.termsig }
      assert_equal [endings.first] * 3, endings
      assert_match SUMMARY, run.output
      [run, continuous].each { check_summary(_1) }
      check_requests(continuous)
    end
  end

  private

  def check_summary(server)
    assert_match SUMMARY, rbsight!("report", *server.recordings).out
    assert_match(/IssuesController#show;.*#parse_redmine_links;/, rbsight!("report", *server.recordings, "-f", "collapsed").out)
  end

  # Rails' own log is the truth.
  def check_requests(server)
    logged = server.rails_log.scan(%r{Started GET "/issues/\d+"}).size
    labels = JSON.parse(rbsight!("report", *server.recordings, "-f", "json").out)["labels"]
    assert_operator logged, :>, 0
    assert_equal logged, labels.find { _1["value"] == "GET /issues/:id" }["requests"]
  end
end
