# frozen_string_literal: true

require_relative "sampler_helper"

class RequiresTest < SamplerTest
  def setup = skip_if_portable("the VM's layout")

  # Without the test's helpers, which load files of their own.
  def run_app(program, *flags)
    told(rbsight("run", "-q", "-o", RECORDING, "--", RUBY, *flags, "-I", path("lib"), write_file("app.rb", program)))
  end

  def own_nodes = report("--show", "requires")["requires"].select { _1["file"].start_with?(dir) }

  def outline(nodes = own_nodes) = nodes.map { "#{"  " * _1["depth"]}#{_1["kind"]} #{File.basename(_1["file"])} #{_1["count"]}" }

  def test_every_way_of_loading_is_in_the_tree
    write_file("lib/outer.rb", %(require_relative "relative"; Lazy; Kernel.require "of_kernel"; require "relative"))
    write_file("lib/relative.rb", "sleep 0.02")
    write_file("lib/lazy.rb", %(module Lazy; end; eval "1"; require "zlib"))
    write_file("lib/raising.rb", "raise 'no'")
    %w[of_kernel loaded of_thread of_child].each { write_file("lib/#{_1}.rb", "") }
    run_app(<<~RUBY)
      autoload :Lazy, "lazy"
      require "outer"
      2.times { load "loaded.rb" }
      begin; require "raising"; rescue RuntimeError; end
      begin; require "missing"; rescue LoadError; end
      Thread.new { sleep 0.05; require "of_thread" }.join
      Process.wait(fork { require "of_child" })
    RUBY
    assert_equal ["  require lazy.rb 1", "  require of_kernel.rb 1", "  require relative.rb 1", "load loaded.rb 2", "require of_child.rb 1",
      "require of_thread.rb 1", "require outer.rb 1", "require raising.rb 1"], outline.sort
    nodes = report["requires"]
    extension = nodes.find { _1["file"].end_with?("/zlib.so") }
    assert_equal ["zlib", path("lib/lazy.rb"), extension["self_seconds"]], [extension["gem"], nodes[extension["parent"]]["file"], extension["loading_seconds"]]
    assert_equal({"function" => "<main>", "file" => path("app.rb"), "line" => 2}, nodes.find { _1["file"].end_with?("outer.rb") }["required_at"])
  end

  # Each time lies between two of the program's own, however busy the machine is.
  def test_times_are_those_of_the_programs_clock
    write_file("gems/slow-1.0/lib/slow.rb", "$began = now; sleep 0.05; $ended = now")
    write_file("specifications/slow-1.0.gemspec", %(sleep 0.1; Gem::Specification.new("slow", "1.0") { _1.summary = "" }))
    truth = run_app(<<~RUBY)
      def now = Process.clock_gettime(Process::CLOCK_MONOTONIC)
      Gem.paths = {"GEM_HOME" => __dir__, "GEM_PATH" => __dir__}
      asked = now
      require "slow"
      puts "[\#{$began - asked}, \#{$ended - $began}, \#{now - asked}]"
    RUBY
    before_it_runs, running, whole = truth
    node, = own_nodes
    assert_equal "slow", node["gem"]
    assert_includes 0.1..before_it_runs, node["loading_seconds"], "RubyGems' search, which reads the gemspec, is part of it"
    assert_includes running..whole, node["self_seconds"] - node["loading_seconds"]
    assert_includes (running + 0.1)..whole, node["seconds"]
  end

  def test_the_program_cannot_tell
    write_file("lib/inner.rb", %(p caller; warn "here", uplevel: 1; raise "no"))
    write_file("lib/broken.rb", "def")
    write_file("lib/throwing.rb", "throw :out, 1")
    write_file("lib/pausing.rb", "Fiber.yield")
    write_file("lib/wrapped.rb", "def wrapped = 1")
    write_file("app.rb", <<~RUBY)
      $stderr = $stdout
      [-> { require "inner" }, -> { require_relative "lib/inner" }, -> { load "inner.rb" }, -> { Kernel.require "missing" },
        -> { Object.autoload(:Inner, "inner") || Inner }, -> { require "broken" }, -> { require 1 }, -> { load }].each do |way|
        way.call
      rescue ScriptError, StandardError => error
        p error.class, error.message, error.backtrace, error.cause
      end
      p catch(:out) { require "throwing" }, $!, Fiber.new { require "pausing" }.resume, load("wrapped.rb", true), defined?(wrapped)
      p %i[require require_relative load].map { method(_1).then { |m| [m.owner, m.arity, m.source_location] } }, Thread.current.keys
    RUBY
    [[], ["--disable-gems"]].each do |flags|
      command = [RUBY, *flags, "-I", "lib", "app.rb"]
      assert_equal capture!(*command).out, rbsight!("run", "-q", "-o", RECORDING, "--", *command).out
      assert_includes outline, "load wrapped.rb 1"
    end
  end

  def test_a_file_that_is_the_program_is_no_part_of_the_boot
    write_file("bin/tool", %(require "first"; require "exiting"))
    write_file("lib/exiting.rb", %(require "second"; exit))
    %w[first second].each { write_file("lib/#{_1}.rb", "") }
    run_app(%(load "bin/tool"))
    assert_equal ["require first.rb 1", "require second.rb 1"], outline.sort
  end

  def test_loading_is_not_charged_to_the_profiler
    write_file("lib/big.rb", "def a(b) = b + 1\n" * 2000)
    run_app(%(load "big.rb" while Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) < 0.4))
    load = report["methods"].find { _1["function"] == "Kernel#load" }
    assert_equal "ruby", load["owner"]
    refute_match(/rbsight/, report["libraries"].first.to_s)
  end

  def test_a_session_discards_no_compiled_code
    skip "this Ruby has no YJIT" unless jit_flags.include?("--yjit")
    skip "Ruby 3.1 drops its code for any hook" unless gvl_hooks?
    %w[during after].each { write_file("#{_1}.rb", "") }
    grown = run_with_api(<<~RUBY, ruby: ["--yjit"])
      def hot = 1 + 1
      def compiled = RubyVM::YJIT.runtime_stats[:inline_code_size]
      def growth = compiled.then { |before| 100.times { hot }; compiled - before }
      100.times { growth }
      grown = []
      Rbsight.profile(out: #{RECORDING.dump}) { require_relative "during"; grown << growth }
      require_relative "after"
      grown << growth
      TracePoint.new(:line) {}.enable {}
      p grown << growth.clamp(0, 1)
    RUBY
    assert_equal [0, 0, 1], grown
    assert_equal ["require during.rb 1"], outline
  end

  def test_an_eval_leaves_no_array_that_cannot_be_inspected
    profile('GC.disable; eval("1"); ObjectSpace.each_object(Array).to_a.each { _1.inspect if _1.size == 2 }')
  end
end
