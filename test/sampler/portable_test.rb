# frozen_string_literal: true

require_relative "sampler_helper"

class PortableTest < SamplerTest
  def setup = portable? || skip("this is not the portable build")

  def test_what_needs_linux_says_so
    [%w[record -p 1], %w[snapshot -p 1], %w[top -p 1], %w[agent], %w[push x], %w[doctor -p 1],
      *%w[--alloc --heap --native --fibers --crash-report=crashes].map { ["run", _1, "--", "true"] }].each do |arguments|
      result = capture(RBSIGHT, *arguments)
      assert_match(/needs Linux.*\n.*rbsight run/, result.err, arguments.inspect)
      assert_equal 1, result.status.exitstatus
    end
    assert_match(/^  record +\(not in this build: needs Linux\)/, rbsight!("--help").out)
    assert_match(/^ok  run, Ruby API.*portable build/, rbsight!("doctor", env: {"PATH" => "#{File.dirname(RUBY)}:#{ENV["PATH"]}"}).out)
  end

  def test_a_process_has_its_title_and_a_report_can_go_to_a_descriptor
    profile("burn(0.05)")
    assert_equal "ruby #{path("app.rb")}", report["processes"].first["title"]
    assert_includes rbsight!("report", RECORDING, "-f", "collapsed", "-o", "/dev/stdout").out, "Object#burn"
  end

  def test_a_killed_process_has_written_the_names_of_its_threads
    run_profiled('named_thread("worker") { burn(0.05); sleep }; sleep 1.7; Process.kill(:KILL, $$)')
    assert_equal %w[main worker], report["threads"].map { _1["name"] }.sort
  end

  def test_a_long_c_call_gains_nothing_from_the_code_before_it
    truth = profile("def ruby = timed(:ruby) { burn(0.012) }; 60.times { ruby; timed(:c) { Naive.burn_with_gvl(0.012) } }; tell", "-r", "100")
    assert_close truth["c.cpu"], seconds(stacks, "Naive.burn_with_gvl"), 0.2
  end
end
