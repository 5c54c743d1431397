# frozen_string_literal: true

require "net/http"
require_relative "../test_helper"

# The profile's CPU total against the kernel's, on programs that were not written for a test.
class RealProgramsTest < RbsightTest
  # Notes the kernel's count for each process, from when the profiler started: Ruby's own boot precedes that.
  KERNEL_COUNT = <<~RUBY
    owner, before = $$, Process.times.to_a.first(2).sum
    at_exit { File.write("\#{__dir__}/cpu-\#{$$}", Process.times.to_a.first(2).sum - ($$ == owner ? before : 0)) }
  RUBY
  APP = <<~RUBY
    class Pages
      def call(_env) = [200, {}, [render]]

      def render = Array.new(30_000) { "<li>\#{_1}</li>" }.join.size.to_s
    end
    run Pages.new
  RUBY

  def setup
    @env = {"RUBYLIB" => dir, "RUBYOPT" => "-rkernel_count"}
    write_file("kernel_count.rb", KERNEL_COUNT)
  end

  def test_rdoc_over_part_of_the_standard_library
    sources = %w[net optparse.rb uri].map { File.join(RbConfig::CONFIG["rubylibdir"], _1) }
    rbsight!("run", "-o", "a.rbsight", "--", RUBY, "-rrdoc/rdoc", "-e", "RDoc::RDoc.new.document(ARGV)", "--", "-q", "--ri", "-o", "ri", *sources, env: @env)
    stacks = collapsed("a.rbsight")
    assert_operator total_under(stacks, "RDoc::RDoc#document"), :>, stacks.values.sum * 0.7
    assert_cpu_is_the_kernels stacks, processes: 1
  end

  def test_puma_with_workers_under_load
    skip "the puma gem is not installed; bin/setup installs it" if Gem::Specification.find_all_by_name("puma").empty?
    write_file("config.ru", APP)
    puma = [RUBY, "-e", 'load Gem.activate_bin_path("puma", "puma")', "--", "-w", "2", "-t", "4:4", "-b", "tcp://127.0.0.1:0"]
    pid = spawn(CLEAN_ENV.merge(@env), RBSIGHT, "run", "-o", "a.rbsight", "--", *puma, :chdir => dir, %i[out err] => path("log"))
    begin
      wait_until("Puma's workers") { File.read(path("log")).scan("booted").size == 2 }
      request_pages(File.read(path("log"))[/127\.0\.0\.1:(\d+)/, 1])
    ensure
      Process.kill("INT", pid)
      Process.wait(pid)
    end
    assert_includes File.read(path("log")), "Pages#render"
    assert_equal 3, Dir[path("cpu-*")].size, "a process did not end in good order:\n#{File.read(path("log"))}"
    assert_cpu_is_the_kernels collapsed("a.rbsight"), processes: 3
  end

  private

  def request_pages(port)
    Array.new(6) do
      Thread.new { 80.times { assert_equal "200", Net::HTTP.start("127.0.0.1", port, nil) { |http| http.get("/") }.code } }
    end.each(&:join)
  end

  def assert_cpu_is_the_kernels(stacks, processes:)
    counts = Dir[path("cpu-*")].map { Float(File.read(_1)) }
    report = report_json("a.rbsight")
    assert_equal [processes] * 2, [counts.size, report["processes"].size]
    # The kernel also counts the profiler's own thread, whose share grows when the machine is short of CPU.
    profiled, overhead = stacks.values.sum / 1e6, report["overhead_cpu_seconds"]
    puts format("kernel %.3f s, profile %.3f s, profiler %.3f s", counts.sum, profiled, overhead) if ENV["VERBOSE"]
    assert_includes (counts.sum * 0.95)..(counts.sum * 1.05 + overhead), profiled + overhead
  end
end
