# frozen_string_literal: true

require_relative "analysis_helper"

class RequiresReportTest < AnalysisTest
  PLUGINS = [MAIN, "Cli#load_plugins app.rb:21", "Kernel#require"].freeze
  TOP = [MAIN, "Kernel#require"].freeze
  SDK = "#{GEMS}/sdk-1.0/lib".freeze

  def test_the_tree_and_the_gems_add_up
    record do
      boot_step("/app/config/environment.rb", 4, 0.01, TOP) do
        boot_step("#{SDK}/sdk.rb", 1.5, 0.1, TOP) do
          boot_step("/usr/lib/ruby/3.4.0/x86_64-linux/json/parser.so", 0.2, 0.2, TOP)
          boot_step("#{SDK}/sdk/part.rb", 1, 0.75, TOP)
        end
        boot_step("#{SDK}/sdk/railtie.rb", 2, 0, TOP, kind: "initializer", name: "sdk.connect", line: 7) do
          boot_step("/app/config/initializers/sdk.rb", 0.5, 0.1, TOP, kind: "load")
        end
      end
    end
    assert_equal [[nil, nil, 4, 0.5, 0.01], ["sdk", 0, 2, 1.5, 0], [nil, 1, 0.5, 0.5, 0.1], ["sdk", 0, 1.5, 0.3, 0.1], ["sdk", 3, 1, 1, 0.75],
      ["json", 3, 0.2, 0.2, 0.2]], json["requires"].map { _1.values_at("gem", "parent", "seconds", "self_seconds", "loading_seconds") }
    assert_equal [["sdk", 2, 1.5, 2.8, 1.5], [nil, 2, 4, 1, 0], ["json", 1, 0.2, 0.2, 0]],
      json["required_gems"].map { _1.values_at("gem", "files", "seconds", "self_seconds", "initializer_seconds") }
    assert_includes summary("--show", "requires", "--top", "3"), <<~TEXT.gsub(/^\|/, "")
      |   TOTAL     SELF  LOADING  FILE
      |  4.00 s   500 ms  10.0 ms  config/environment.rb
      |  2.00 s   1.50 s        -    initializer sdk.connect  sdk/railtie.rb:7  [sdk]
      |  1.50 s   300 ms   100 ms    sdk.rb  [sdk]
      |and 3 more, without `--top`
    TEXT
    assert_equal [nil, 0, 0], json("--top", "3")["requires"].map { _1["parent"] }
  end

  def test_a_method_has_the_files_that_it_loads_with_all_of_theirs
    record do
      run(:main, 1, PLUGINS)
      boot_step("/app/cli.rb", 3, 0, TOP) do
        boot_step("#{SDK}/sdk.rb", 2, 0, PLUGINS) { boot_step("#{SDK}/quick.rb", 0.5, 0, []) }
        boot_step("#{SDK}/other.rb", 0.5, 0, TOP) { boot_step("#{SDK}/more.rb", 0.25, 0, []) }
      end
    end
    assert_equal [1.5, 0.5], json("--method", "Cli#load_plugins")["requires"].map { _1["self_seconds"] }
  end

  def test_a_crowded_summary_of_a_boot_keeps_the_tree
    record do
      12.times do |i|
        boot_step("#{GEMS}/kit#{i}-1.0/lib/kit.rb", 0.8, 0.5, TOP)
        run(:main, 0.4, [MAIN, "Setup#step#{i} app.rb:#{i + 2}0", "Kit#{i}.call #{GEMS}/kit#{i}-1.0/lib/kit.rb:3"])
        block("worker#{"s" * i}", 0.4, ["Setup#wait#{i} app.rb:#{i + 2}5", "IO#read"])
      end
    end
    assert_match(/LOADING  FILE\n.*More tables/m, summary)
  end

  def test_the_summary_has_an_own_file_that_is_slow_unless_it_is_the_program
    [7, 9.9].each { |seconds| record("#{seconds}.rbsight") { boot_step("/app/config/secrets.rb", seconds, 0.001, TOP) } }
    assert_includes rbsight!("report", "7.rbsight").out, "config/secrets.rb"
    refute_includes rbsight!("report", "9.9.rbsight").out, "LOADING"
  end

  def test_processes_share_a_tree
    [100, 101].each { |pid| record(pid:) { boot_step("/app/a.rb", 2, 0, TOP) { boot_step("/app/b.rb", 0.5, 0, TOP) } } }
    assert_equal [[2, 4, 3], [2, 1, 1]], json["requires"].map { _1.values_at("count", "seconds", "self_seconds") }
  end

  def test_steps_that_are_each_others_parents_are_left_out
    record { [[1, 2], [2, 1], [3, 3]].each { |node, parent| event(:span, seconds: 1, count: 1, name: "require", attributes: {node:, parent:, file: "/a.rb"}) } }
    assert_empty json["requires"]
  end

  def test_a_gem_that_takes_most_of_the_run
    record(seconds: 3) do
      boot_step("/app/lib/cli.rb", 2.2, 0.01, TOP) { boot_step("#{SDK}/sdk.rb", 2, 0.1, PLUGINS) { boot_step("#{SDK}/sdk/all.rb", 1.8, 1.5, PLUGINS) } }
    end
    finding = only_finding("slow_require")
    assert_equal ["Loading sdk takes 2.00 s, 67% of the run", "sdk"], finding.values_at("message", "gem")
    assert_equal ["Cli#load_plugins", 21], finding["culprit"].values_at("function", "line")
    assert_match(/Bootsnap/, finding["suggestion"])
  end

  def test_a_gem_that_takes_most_of_a_servers_boot
    record(seconds: 100) do
      boot_step("#{SDK}/sdk.rb", 2, 0.1, PLUGINS)
      boot_step("#{GEMS}/other-1.0/lib/other.rb", 1, 0.1, PLUGINS)
    end
    assert_match(/67% of the boot/, only_finding("slow_require")["message"])
  end

  def test_a_loop_over_a_directory_is_one_library
    record(seconds: 3) { 20.times { |i| boot_step("/opt/kit/part#{i}.rb", 0.1, 0.09, PLUGINS) } }
    assert_match(/20 files such as part0.rb takes 2.00 s/, only_finding("slow_require")["message"])
  end

  def test_what_is_no_slow_library
    {
      "a short run" => [0.25, -> { boot_step("#{SDK}/sdk.rb", 0.2, 0.1, TOP) }],
      "a short boot" => [10, -> { boot_step("#{SDK}/sdk.rb", 0.8, 0.1, TOP) }],
      "the program itself" => [10, -> { boot_step("/app/lib/job.rb", 9.9, 0.01, TOP) }],
      "a script that a method runs" => [10, -> { boot_step("/app/tasks/job.rb", 9.9, 0.01, PLUGINS, kind: "load") }],
      "many gems" => [4, -> { boot_step("/app/boot.rb", 3.1, 0.01, TOP) { %w[a b c].each { boot_step("#{GEMS}/#{_1}-1.0/lib/a.rb", 1, 0.9, TOP) } } }],
      "a crowded machine" => [1, lambda do
        boot_step("#{SDK}/sdk.rb", 0.9, 0.5, TOP)
        run(:main, 0.2, TOP)
        event(:time, at: 0.2, seconds: 0.8, activity: :starved, frames: TOP)
      end]
    }.each do |name, (seconds, scene)|
      assert_empty report_json(record("#{name}.rbsight", seconds:) { instance_exec(&scene) })["findings"].select { _1["kind"] == "slow_require" }, name
    end
  end
end
