# frozen_string_literal: true

require_relative "../test_helper"

class RunTest < RbsightTest
  BUSY = "def busy = 2_000_000.times { _1 * 2 }; stop = Process.times.utime + 0.4; busy until Process.times.utime > stop"

  def test_it_prints_the_summary_and_saves_under_the_default_name
    result = rbsight!("run", "--", RUBY, "-e", "#{BUSY}; print $$")
    name = "#{File.basename(RUBY)}-#{result.out}.rbsight"
    assert_equal [name], Dir.children(dir)
    assert_includes result.err, "Object#busy"
    assert_equal "Saved #{name}. Explore it: rbsight view #{name}\n", result.err.lines.last
  end

  def test_the_saved_line_can_be_pasted_into_a_shell
    name = "it's $(my) run.rbsight"
    word = rbsight!("run", "-o", name, "--", RUBY, "-e", "").err[/rbsight view (.*)/, 1]
    assert_equal name, capture!("sh", "-c", "printf %s #{word}").out
  end

  def test_a_second_run_replaces_the_first
    pids = Array.new(2) { rbsight!("run", "-o", "a.rbsight", "--", RUBY, "-e", "print $$").out.to_i }
    assert_equal [pids.last], recorded_pids("a.rbsight")
  end

  def test_rubies_in_other_directories_record_to_the_same_file
    result = rbsight!("run", "-o", "a.rbsight", "--", "sh", "-c", 'cd / && "$0" -e "p Process.pid" && "$0" -e "p Process.pid"', RUBY)
    assert_equal result.out.split.map(&:to_i).sort, recorded_pids("a.rbsight")
  end

  def test_flags_reach_the_program_and_inherited_settings_do_not
    script = 'print ENV.select { _1.start_with?("RBSIGHT_") }.sort.map { _1.join("=") }.join(" ")'
    out = rbsight!("run", "-o", "a", "-r", "10", "--timeline", "--alloc=5", "--", RUBY, "-e", script, env: {"RBSIGHT_HEAP" => "1"}).out
    assert_equal "RBSIGHT_ALLOC=5 RBSIGHT_OUT=#{path("a")} RBSIGHT_RATE=10 RBSIGHT_RUN=ID RBSIGHT_TIMELINE=true", out.sub(/RUN=\K\S+/, "ID")
  end

  def test_the_users_rubyopt_still_applies
    ["-w", "w", " -W2 --disable-gems"].each do |options|
      result = rbsight!("run", "-q", "--", RUBY, "-e", "print $VERBOSE", env: {"RUBYOPT" => options})
      assert_equal ["true", ""], [result.out, result.err]
    end
  end

  def test_it_loads_no_library_and_activates_no_gem
    script = "puts $LOADED_FEATURES.grep_v(/rbsight/), Gem.loaded_specs.keys, $LOAD_PATH, Object.constants.sort - [:Rbsight]"
    assert_equal capture!(RUBY, "-e", script).out, rbsight!("run", "--", RUBY, "-e", script).out
  end

  def test_it_works_under_bundle_exec_without_a_gemfile_entry
    write_file("Gemfile", "")
    bundle = [RUBY, "-e", 'load Gem.activate_bin_path("bundler", "bundle")', "exec"]
    [[RBSIGHT, "run", "-o", "a.rbsight", "--", *bundle], [*bundle, RBSIGHT, "run", "-o", "a.rbsight", "--"]].each do |prefix|
      assert_equal "constant", capture!(*prefix, RUBY, "-e", "#{BUSY}; print defined?(Bundler)").out
      assert_operator total_under(collapsed("a.rbsight"), "Object#busy"), :>, 0
    end
  end

  def test_a_second_copy_of_the_gem_gives_way
    FileUtils.cp_r(File.join(ROOT, "lib"), dir)
    script = 'require "rbsight"; require "rbsight/auto"; p Rbsight.available?, Rbsight.stop, Rbsight.profile {}.class'
    result = rbsight!("run", "-q", "--", RUBY, "-w", "-I", "lib", "-e", script)
    assert_equal ["true\nnil\nRbsight::Recording\n", ""], [result.out, result.err]
  end

  def test_a_child_on_an_old_ruby_runs_unharmed
    script = 'system(ARGV[0], "-we", "print defined?(Rbsight).inspect", exception: true)'
    result = rbsight!("run", "-q", "--", RUBY, "-e", script, other_ruby("2.5.7"))
    assert_equal "nil", result.out
    assert_match(/\Arbsight: process \d+ runs unprofiled: Ruby 2.5.7 .*\n\z/, result.err)
  end

  def test_it_says_why_nothing_was_recorded
    assert_match(/nothing was recorded: no Ruby.*\n.*RUBYOPT/, rbsight!("run", "--", "true").err)
    assert_match(/nothing was recorded: the command was killed/, rbsight("run", "--", "sh", "-c", "kill $$").err)
    assert_empty Dir.children(dir)
  end

  def test_a_full_disk_stops_the_recording_and_not_the_program
    result = rbsight!("run", "-o", "/dev/full", "--", RUBY, "-e", "sleep 1.5; print :finished")
    assert_equal "finished", result.out
    assert_equal 1, result.err.scan("No space left on device").size, result.err
  end

  def test_the_executable_alone_says_that_run_needs_the_gem
    FileUtils.cp(RBSIGHT, dir)
    result = capture("./rbsight", "run", "--", RUBY, "-e", "")
    assert_equal 1, result.status.exitstatus
    assert_includes result.err, "needs the gem"
  end

  private

  def recorded_pids(recording) = report_json(recording)["processes"].map { _1["pid"] }.sort
end
