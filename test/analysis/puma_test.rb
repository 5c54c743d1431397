# frozen_string_literal: true

require "net/http"
require_relative "analysis_helper"

# A real server's own loops are idleness, and the application leads.
class PumaTest < AnalysisTest
  def serve(rackup, *gems)
    missing = ["puma", *gems].select { Gem::Specification.find_all_by_name(_1).empty? }
    skip "#{missing.join(", ")} not installed; bin/setup installs them" if missing.any?
    puma = [RUBY, "-e", 'load Gem.activate_bin_path("puma", "puma")', "--", "-w", "2", "-t", "4:4", "-b", "tcp://127.0.0.1:0", rackup]
    pid = spawn(CLEAN_ENV.merge("TMPDIR" => dir), RBSIGHT, "run", "-o", "a.rbsight", "--", *puma, :chdir => dir, %i[out err] => path("log"))
    begin
      wait_until("Puma's workers") { File.read(path("log")).scan("booted").size == 2 }
      yield File.read(path("log"))[/127\.0\.0\.1:(\d+)/, 1]
    ensure
      Process.kill("INT", pid)
      Process.wait(pid)
    end
  end

  def test_an_idle_puma_has_no_findings
    serve(write_file("config.ru", "run ->(_env) { [200, {}, []] }")) { sleep 3 }
    assert_empty findings
    workers = json["threads"].select { _1["name"].match?(/ tp \d/) }
    assert_equal 8, workers.size
    workers.each { assert_operator _1["states"]["idle"], :>, _1["seconds"] * 0.6 }
  end

  def test_a_loaded_puma_leads_with_the_application
    serve(example("active_record.ru"), "activerecord", "sqlite3") do |port|
      Array.new(8) do
        Thread.new { 25.times { assert_equal "200", Net::HTTP.start("127.0.0.1", port, nil) { |http| http.get("/posts") }.code } }
      end.each(&:join)
    end
    assert_equal "Blog#author_names", summary[/[\w:]+#\w+/]
    assert_equal "Blog#author_names", json["methods"].first["function"]
  end
end
