# frozen_string_literal: true

require_relative "../test_helper"
require_relative "portable"

class SamplerTest < RbsightTest
  include Portable

  FIXTURES = File.join(__dir__, "fixtures")
  FORBID = File.join(ROOT, "build/test/programs/forbid_calls")
  RECORDING = "test.rbsight"

  def self.naive_extension
    @naive_extension ||= File.join(ROOT, "build/ruby-#{RUBY_VERSION}/naive.#{RbConfig::CONFIG["DLEXT"]}").tap do |target|
      source = File.join(FIXTURES, "naive.c")
      next if FileUtils.uptodate?(target, [source])

      headers = RbConfig::CONFIG.values_at("rubyhdrdir", "rubyarchhdrdir").map { "-I#{_1}" }
      system("cc", "-O1", "-shared", "-fPIC", *("-Wl,-undefined,dynamic_lookup" if RUBY_PLATFORM.include?("darwin")),
        *headers, source, "-o", "#{target}.#{$$}", exception: true)
      File.rename("#{target}.#{$$}", target)
    end
  end

  def ruby_command(program, *flags)
    [RUBY, *flags, "-I", File.join(ROOT, "lib"), "-r", File.join(FIXTURES, "truth.rb"),
      "-r", SamplerTest.naive_extension, write_file("app.rb", program)]
  end

  def run_profiled(program, *options, ruby: [], wrapper: [], **capture_options)
    # The portable build does nothing that a filter could forbid, and other systems have no filters.
    wrapper = [] if portable? && wrapper.include?(FORBID)
    rbsight("run", "-q", "-o", RECORDING, *options, "--", *wrapper, *ruby_command(program, *ruby), **capture_options)
  end

  # Returns what the program has told.
  def profile(program, *options, **keywords) = told(run_profiled(program, *options, **keywords))

  # For programs that use the API themselves.
  def run_with_api(program, ruby: [], **options) = told(capture(*ruby_command(%(require "rbsight"; #{program}), *ruby), **options))

  def told(result)
    assert result.status.success?, "#{result.status}\n#{result.err[0, 4000]}"
    assert_equal "", result.err
    JSON.parse(result.out) unless result.out.empty?
  end

  def asan? = ENV.fetch("LD_PRELOAD", "").include?("libasan")

  def skip_under_asan(need) = asan? && skip("ASan needs #{need}")

  def report(*filters, file: RECORDING) = report_json(file, *filters)

  def stacks(metric = "cpu", *filters, file: RECORDING) = collapsed(file, "--metric", metric, *filters)

  def seconds(stacks, name) = total_under(stacks, name) / 1e6

  def thread_row(name, rows = report["threads"])
    rows.find { _1["name"] == name } || flunk("no thread #{name} among #{rows.map { _1["name"] }}")
  end

  # Within a share of the truth, plus what the sampling of its two ends can be off by.
  def assert_close(truth, measured, share = 0.1, slack: 0.03, what: nil)
    assert_in_delta truth, measured, truth * share + slack, what
  end

  def assert_lifetimes_add_up(rows = report["threads"])
    rows.each { assert_in_delta _1["seconds"], _1["states"].values.sum, _1["seconds"] * 0.02 + 0.002, _1.inspect }
  end

  def gvl_hooks? = ruby_at_least?("3.2")

  def jit_flags
    @@jit_flags ||= %w[yjit zjit].filter_map do |jit| # standard:disable Style/ClassVars
      "--#{jit}" if capture(RUBY, "--#{jit}", "-e", "exit RubyVM::#{jit.upcase}.enabled?").status.success?
    end
  end
end
