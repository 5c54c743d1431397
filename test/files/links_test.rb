# frozen_string_literal: true

require_relative "../sampler/portable"
require_relative "files_helper"

# What root does with the links and files that another user has laid in its way.
class LinksTest < FilesTest
  SUDO = {"SUDO_UID" => USER.to_s, "SUDO_GID" => USER.to_s}.freeze
  RECORDING = File.join(ROOT, "test/recordings/run.rbsight")
  RECORD = Portable.build? ? "run" : "record"
  PROGRAM = ["--", RUBY, "--disable-gems", "-e", "sleep 0.1"].freeze

  def setup
    super
    needs_root
    directory("shared", mode: 0o1777)
    directory("home", owner: STRANGER)
    write_file("system/precious", "precious")
  end

  def test_no_command_writes_through_a_strangers_link
    writers = [["report", RECORDING], ["view", RECORDING, "--no-open"], ["diff", RECORDING, RECORDING]].map { |words| ->(out) { [*words, "-o", out] } }
    writers += ["run", RECORD].uniq.map { |command| ->(out) { [command, "-o", out, *PROGRAM] } }
    %w[shared home].each do |place|
      link("#{place}/file", "system/precious")
      link("#{place}/dangling", "system/new")
      link("#{place}/directory", "system")
      writers.product(%w[file dangling directory/precious directory/new]) do |writer, name|
        result = rbsight(*writer.call("#{place}/#{name}"), env: SUDO)
        assert_equal 1, result.status.exitstatus
        assert_includes result.err, "a link that belongs to user #{STRANGER}"
        assert_untouched
      end
    end
  end

  def test_nor_does_the_api
    link("shared/a.txt", "system/precious")
    assert_includes script("Rbsight.profile { spin 0.01 }.write('shared/a.txt') rescue print $!.message").out, "a link that belongs to"
    assert_includes script("Rbsight.profile(out: 'shared/a.txt') {} rescue print $!.message").out, "a link that belongs to"
    assert_includes script("ENV['RBSIGHT_OUT'] = 'shared/a.txt'; require 'rbsight/autostart'").err, "a link that belongs to"
    assert_untouched
  end

  def test_nor_does_an_ordinary_user_in_a_directory_that_all_share
    File.chown(USER, USER, path("system"), path("system/precious"))
    link("shared/a.txt", "system/precious")
    FileUtils.cp([RBSIGHT, RECORDING], dir)
    assert_includes capture("./rbsight", "report", "run.rbsight", "-o", "shared/a.txt", uid: USER, gid: USER).err, "a link that belongs to"
    assert_untouched
  end

  def test_links_among_a_users_own_files_are_followed
    directory("home/releases/1", owner: STRANGER)
    link("home/current", "home/releases/1")
    link("home/latest.txt", "home/current/a.txt")
    2.times { rbsight!("report", RECORDING, "-o", "home/latest.txt") }
    assert_equal rbsight!("report", RECORDING).out, File.read(path("home/releases/1/a.txt"))
  end

  def test_a_name_that_the_user_did_not_choose_follows_no_link
    skip "the portable build lacks record" if Portable.build?
    FileUtils.cp(RECORDING, path("home/a"))
    link("home/a.html", "system/precious", owner: 0)
    rbsight!("view", "home/a", "--no-open")
    link("home/b.svg", "system/precious", owner: 0)
    rbsight!("record", "--raw-file", "home/b.rbsight", "--format", "flamegraph", *PROGRAM)
    assert_equal %w[file file], %w[a.html b.svg].map { File.ftype(path("home/#{_1}")) }

    sleeper = start(RUBY, "--disable-gems", "-e", "$0 = 'app'; File.write('ready', ''); sleep")
    wait_until("its start") { File.exist?(path("ready")) }
    link("app-#{sleeper}.rbsight", "system/precious", owner: 0)
    rbsight!("record", "-p", sleeper.to_s, "-d", "0.1")
    assert_equal "file", File.ftype(path("app-#{sleeper}.rbsight"))
    assert_untouched
  end

  def test_a_strangers_file_in_a_directory_that_all_share_gets_nothing
    File.chown(STRANGER, STRANGER, write_file("shared/a.txt", ""))
    rbsight!("report", RECORDING, "-o", "shared/a.txt")
    assert_equal 0, File.stat(path("shared/a.txt")).uid
  end

  def test_under_sudo_the_caller_gets_new_files_and_no_others
    2.times { rbsight!(RECORD, "-o", "shared/a.rbsight", *PROGRAM, env: SUDO) }
    rbsight!(RECORD, "-o", "system/precious", *PROGRAM, env: SUDO)
    assert_equal [USER, 0], %w[shared/a.rbsight system/precious].map { File.stat(path(_1)).uid }
  end

  private

  def link(name, target, owner: STRANGER)
    File.symlink(path(target), path(name))
    File.lchown(owner, owner, path(name))
  end

  def assert_untouched
    assert_equal [["precious"], "precious"], [Dir.children(path("system")), File.read(path("system/precious"), 100)]
  end
end
