# frozen_string_literal: true

require_relative "analysis_helper"

# The examples, really profiled, give what their headers ask.
class ExamplesTest < AnalysisTest
  # Returns what the program says of itself.
  def profile(name, *options, env: {})
    @result = rbsight!("run", "-o", "a.rbsight", *options, "--", RUBY, example(name), env: {"DURATION" => "1.5"}.merge(env))
    @result.err.scan(/(\w+)=([\d.]+)/).to_h.transform_values(&:to_f)
  end

  def culprit(kind) = findings.find { _1["kind"] == kind }&.dig("culprit", "function")

  def test_gvl_hog
    profile("gvl_hog.rb")
    assert_equal %w[exporter ReportExporter#render_rows], only_finding("gvl_contention")["culprit"].values_at("thread", "function")
    rbsight!("report", "a.rbsight", "-o", "a.pb.gz")
    assert_operator report_json("a.pb.gz")["threads"].find { _1["name"] == "main" }["states"]["idle"], :>, 0.5
    refute_includes rbsight!("report", "a.pb.gz").out, "(libruby"
    assert_match(/^1\. .* waited for the GVL .*\n   Held by "exporter" in ReportExporter#render_rows/, @result.err)
  end

  def test_n_plus_one
    counter = write_file("blocks.rb", <<~'RUBY')
      blocks = -> { Integer(File.read("/proc/thread-self/status")[/^voluntary_ctxt_switches:\s*(\d+)/, 1]) }
      before = blocks.call
      at_exit { warn "blocks=#{blocks.call - before}" }
    RUBY
    truth = profile("n_plus_one.rb", env: {"RUBYOPT" => "-r#{File.expand_path(counter)}", "DURATION" => "2.5"})
    assert_equal "PostsController#load_authors", only_finding("repeated_waits")["culprit"]["function"]
    # On a crowded machine a reply may be there before it is read. The kernel then counts no wait either.
    waits = [truth["load_authors"], truth["blocks"] - truth["load_stats"]].min
    assert_in_delta waits, findings.first["count"], waits / 10
    assert_match(/ io  Db#query .* from PostsController#load_stats$/, @result.err)
  end

  def test_pool_contention
    truth = profile("pool_contention.rb")
    finding = only_finding("lock_contention")
    assert_equal %w[ChargeJob#call_gateway Pool#with], finding.values_at("culprit", "victim").map { _1["function"] }
    assert_in_epsilon truth["lock_wait"], finding["seconds"], 0.1
  end

  def test_prefork
    profile("prefork.rb")
    processes = json["processes"]
    assert_equal [4, "app: worker 1", "Router#match_slow"], [processes.size, processes.first["title"], processes.first["where"]["function"]]
  end

  def test_ractors
    profile("ractors.rb")
    assert_match(/^THREAD.*\nRactor heavy .* Pricing\.simulate\n(.*\n)?Ractor light /, @result.err)
  end

  def test_gc_pressure
    profile("gc_pressure.rb", env: {"DURATION" => "2.5"})
    assert_equal "Feed#append", culprit("quadratic")
  end

  def test_fibers
    profile("fibers.rb", "--fibers")
    assert_equal "Checkout#fetch_rates", json["fiber_waits"].first["function"]
    assert_match(/^Fibers spend \d+% of their waiting in Checkout#fetch_rates/, @result.err)
  end

  def test_healthy
    profile("healthy.rb")
    assert_empty findings
    assert_includes @result.err, "Nothing stands out"
  end
end
