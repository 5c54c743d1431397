# frozen_string_literal: true

require_relative "../test_helper"

# rbsight/auto without the launcher, and the API where there is no extension.
class AutoTest < RbsightTest
  USES_THE_API = <<~RUBY
    require "rbsight"
    recording = Rbsight.profile(out: "a.rbsight") { print Rbsight.label(a: 1) { "ran " } }
    Rbsight.start
    print Rbsight.stop.class, " ", Rbsight.available?, " ", recording.summary
  RUBY

  def test_variables_give_the_options
    result = auto("at_exit { sleep 0.2 }", "RBSIGHT_OUT" => "a.rbsight", "RBSIGHT_RATE" => "50", "RBSIGHT_TIMELINE" => "1", "RBSIGHT_HEAP" => "off")
    assert_empty result.err
    assert_operator report_json("a.rbsight")["seconds"], :>=, 0.2
  end

  def test_it_appends_and_children_follow_it
    2.times { auto('system(RbConfig.ruby, "-e", "", chdir: "/")', "RBSIGHT_OUT" => "a.rbsight") }
    assert_equal 4, report_json("a.rbsight")["processes"].size
  end

  def test_it_tells_the_name_that_it_chose
    result = auto("print $$")
    assert_equal ["ruby-#{result.out}.rbsight"], Dir.children(dir)
    assert_includes result.err, path("ruby-#{result.out}.rbsight")
    assert_empty auto("", "RBSIGHT_QUIET" => "yes").err
  end

  def test_the_program_may_stop_it
    assert_equal path("a.rbsight"), auto("print Rbsight.stop.path", "RBSIGHT_OUT" => "a.rbsight").out
  end

  def test_a_bad_setting_gives_one_warning_and_the_program_runs
    {
      "RBSIGHT_RATE" => ["fast\e[2J\xff", "RBSIGHT_RATE takes"], "RBSIGHT_HEAP" => ["2", "RBSIGHT_HEAP takes"],
      "RBSIGHT_OUT" => ["missing/a.rbsight", "No such file"], "RBSIGHT_CRASH_REPORT" => ["/dev/null/a", "cannot write crash"]
    }.each do |variable, (value, cause)|
      result = auto("print :ran", variable => value)
      assert_equal "ran", result.out
      assert_match(/\Arbsight: [[:print:]]*#{cause}[[:print:]]*\n\z/, result.err)
    end
  end

  def test_without_the_extension_the_block_runs_after_one_warning
    FileUtils.cp_r(File.join(ROOT, "lib"), dir)
    write_file("src/base/version.h", File.read(File.join(ROOT, "src/base/version.h")))
    assert_runs_unprofiled "was not built", "-I", "lib"
    write_file("lib/rbsight/#{RUBY_VERSION[/\d+\.\d+/]}/rbsight.so", "damaged")
    assert_runs_unprofiled "does not load", "-I", "lib"
  end

  # These only pose as another engine and system.
  def test_so_it_does_on_other_platforms
    {RUBY_ENGINE: "jruby", RUBY_PLATFORM: "x64-mingw-ucrt"}.each do |constant, value|
      assert_runs_unprofiled value, "-I", File.join(ROOT, "lib"), "-e", "Object.send(:remove_const, :#{constant}); #{constant} = #{value.dump}"
    end
  end

  private

  def auto(script, env = {}) = capture!(RUBY, "-e", script, env: env.merge("RUBYLIB" => File.join(ROOT, "lib"), "RUBYOPT" => "-w -rrbsight/auto"))

  def assert_runs_unprofiled(reason, *options)
    result = capture!(RUBY, "-w", *options, "-e", USES_THE_API)
    assert_match(/\Aran Rbsight::Recording false Nothing was recorded: .*#{reason}/, result.out)
    assert_match(/\Arbsight: running unprofiled: .*#{reason}.*\n\z/, result.err)
    refute_path_exists path("a.rbsight")
  end
end
