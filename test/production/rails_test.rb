# frozen_string_literal: true

require "net/http"
require_relative "production_helper"

class RailsTest < ProductionTest
  def setup
    needs_gems "railties", "activerecord", "activejob", "sqlite3", "puma"
    needs_push
    capture!(RUBY, File.join(APP, "seed.rb"))
  end

  def start_puma(settings, env)
    write_file("puma.rb", "workers 2\nthreads 5, 5\nworker_timeout 600\nworker_boot_timeout 600\nraise_exception_on_sigterm false\nbind 'tcp://127.0.0.1:0'\n#{settings}")
    @puma = start(*gem_command("puma"), "-C", "puma.rb", File.join(APP, "config.ru"), env: env)
    wait_until("Puma's workers", timeout: 180) do
      flunk log if log.match?(/Unable to load|Error/)
      log.scan("booted").size == 2
    end
    @port = Integer(log[/127\.0\.0\.1:(\d+)/, 1])
    @workers = log.scan(/\(PID: (\d+)\) booted/).flatten.map(&:to_i)
  end

  def get(target, headers = {}) = Net::HTTP.start("127.0.0.1", @port, nil) { _1.get(target, headers) }

  def load_with(*targets)
    codes = Array.new(5) { Thread.new { Array.new(8) { targets.map { get(_1).code } } } }.flat_map(&:value).flatten
    assert_equal ["200"], codes.uniq
  end

  def test_a_cluster_under_load
    pyroscope = backend
    start_puma "preload_app!", "RBSIGHT_DIR" => "profiles", "RBSIGHT_PERIOD" => "2", "RBSIGHT_BUDGET" => "0",
      "RBSIGHT_PUSH" => "pyroscope=#{pyroscope.url}", "RBSIGHT_SERVICE" => "blog"
    load_with "/posts", "/posts/7", "/feed", "/alternate"
    assert_profile_on_demand
    wait_until("an endpoint's upload") { pyroscope.profiles("cpu").flat_map(&:samples).any? { _1.labels["endpoint"] == "GET /posts" } }
    assert_equal [1, 0, 0], [@puma, *@workers].map { |pid| Dir["/proc/#{pid}/task/*/comm"].count { File.read(_1) == "rbsight-push\n" } }
    assert stop(@puma).success?, log
    report = report_json(merged)

    assert_empty @workers - report["processes"].map { _1["pid"] }
    assert_equal 40, label_group(report, "endpoint", "GET /posts/:id")["requests"]
    assert_labels_stay_apart
    assert_n_plus_one(report)
    assert_empty pyroscope.faults
    assert_equal ["blog"], pyroscope.accepted.map { _1.query["name"][/\A\w+/] }.uniq
  end

  def assert_labels_stay_apart
    {"left" => "right", "right" => "left"}.each do |own, other|
      assert_operator cpu_us(merged, "WorkController##{own}", "--label", "side=#{own}"), :>, 0
      assert_equal 0, cpu_us(merged, "WorkController##{other}", "--label", "side=#{own}", "--metric", "wall")
    end
  end

  def assert_n_plus_one(report)
    findings = report["findings"].select { _1["kind"] == "repeated_queries" }
    assert_equal ["GET /posts: 51 queries per request; 50 from Blog#author_names"], findings.map { _1["message"] }
    assert_equal 40 * 50, findings.first["count"]
  end

  def assert_profile_on_demand
    [get("/nap/1?rbsight"), get("/nap/1?rbsight", "Authorization" => "Bearer guest"), get("/nap/1", "Authorization" => "Bearer admin")]
      .each { assert_equal ["202", ""], [_1.code, _1.body] }
    page = get("/nap/50?rbsight", "Authorization" => "Bearer admin")
    assert_equal %w[200 text/html no-store 202], [page.code, page.content_type, page["cache-control"], page["x-rbsight-status"]]
    assert_includes page_data(page.body), "WorkController#nap"
    refute_includes page_data(page.body), "Blog#author_names"
  end

  def test_the_plugin_without_preloading_and_a_backend_that_hangs
    hanging = backend { :hang }
    start_puma "preload_app! false\nplugin :rbsight", "RBSIGHT_PERIOD" => "1", "RBSIGHT_SLOW" => "0", "RBSIGHT_SLOW_PER_MINUTE" => "100",
      "RBSIGHT_PUSH" => "otlp=#{hanging.url}"
    wait_until("an upload") { hanging.attempts.any? }
    %w[/feed /posts/7].each { assert_equal "200", get(_1).code }
    assert stop(@puma).success?, log

    assert_empty @workers - report_json(merged("tmp/rbsight"))["processes"].map { _1["pid"] }
    feed, show = %w[GET-feed GET-posts-id].map do |name|
      rbsight!("report", recordings("tmp/rbsight/slow").grep(/-#{name}-\h{8}-[\h-]{27}\.rbsight\z/).fetch(0), "-f", "html").out.then { page_data(_1) }
    end
    assert_includes feed, "posts/_post.html.erb"
    assert_includes show, "(title != ?)"
    refute_includes show, "a secret"
  end
end
