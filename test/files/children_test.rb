# frozen_string_literal: true

require_relative "files_helper"

# Processes that `rbsight run` reaches through its variables, in places and at times that it does not choose.
class ChildrenTest < FilesTest
  def test_a_child_that_cannot_read_the_gem_starts
    needs_root
    ["closed", "closed with a space"].each do |name|
      executable = install(name)
      File.chmod(0o700, path(name))
      child = "system(RbConfig.ruby, '-e', 'print Process.uid', uid: #{USER}, gid: #{USER}, exception: true)"
      result = capture!(executable, "run", "-q", "-o", "a.rbsight", "--", RUBY, "-e", child)
      assert_equal [USER.to_s, ""], [result.out, result.err]
      assert_equal 1, report_json("a.rbsight")["processes"].size
    end
  end

  def test_a_child_starts_when_the_gem_or_a_part_of_it_has_gone
    {"lib" => /\A\z/, "lib/rbsight/options.rb" => /\Arbsight: process \d+ runs unprofiled: .*options\n\z/}.each_with_index do |(part, warning), index|
      executable = install("gem#{index}")
      result = capture!(executable, "run", "-q", "--", "sh", "-c", '"$0" -e "" && rm -r "$1" && "$0" -e "print :ran"', RUBY, "gem#{index}/#{part}")
      assert_equal "ran", result.out
      assert_match warning, result.err
    end
  end

  def test_every_ruby_finds_the_profiler_with_and_without_rubygems
    Dir[File.join(RUBIES, "[0-9]*/bin/ruby")].push(RUBY).product([[], ["--disable-gems"]]) do |ruby, options|
      script = "require 'enumerator'; print $LOADED_FEATURES.grep(/rbsight.auto.rb/).size, $LOAD_PATH.grep(/preload/), [1].each.next"
      assert_equal "1[]1", rbsight!("run", "-q", "--", ruby, *options, "-e", script).out, ruby
    end
  end

  def test_a_daemon_of_an_earlier_run_stays_out_of_the_next_recording
    assert_next_recording_is_its_own_after "sleep 0.05"
  end

  def test_so_does_one_that_has_closed_its_descriptors
    assert_next_recording_is_its_own_after "(200..220).each { IO.for_fd(_1).close rescue nil }; sleep 0.05"
  end

  def test_so_does_a_ruby_that_it_starts
    assert_next_recording_is_its_own_after "system(RbConfig.ruby, '-e', 'sleep 0.05')"
  end

  private

  # The daemon runs `code` and ends once two more runs have taken the name, the last of them perhaps its inode too.
  def assert_next_recording_is_its_own_after(code)
    launcher = start(RBSIGHT, "run", "-q", "-o", "a.rbsight", "--", RUBY, "-e", <<~RUBY)
      fork do
        Process.wait(fork { sleep 0.02 until File.exist?("go"); #{code} })
        File.write("ended", "")
      end
    RUBY
    Process.wait(@servers.delete(launcher))
    pids = Array.new(2) { Integer(rbsight!("run", "-q", "-o", "a.rbsight", "--", RUBY, "-e", "print $$").out) }
    write_file("go", "")
    wait_until("the daemon's end") { File.exist?(path("ended")) }
    assert_equal [pids.last], report_json("a.rbsight")["processes"].map { _1["pid"] }
  ensure
    write_file("go", "")
  end

  # A copy of the checkout's gem. Returns its executable.
  def install(name)
    extension = "build/ruby-#{RUBY_VERSION}/rbsight/rbsight.so"
    ["lib", "build/rbsight", extension].each do |part|
      FileUtils.mkdir_p(File.dirname(path("#{name}/#{part}")))
      FileUtils.cp_r(File.join(ROOT, part), path("#{name}/#{part}"))
    end
    path("#{name}/build/rbsight")
  end
end
