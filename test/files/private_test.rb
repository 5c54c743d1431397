# frozen_string_literal: true

require_relative "files_helper"

class PrivateTest < FilesTest
  def test_periods_slow_requests_and_their_directories_are_their_owners_alone
    script(<<~RUBY)
      File.umask(0o022)
      Rbsight.continuous(dir: "tmp/profiles")
      Rbsight.keep_slow(over: 0)
      Rbsight.request(endpoint: "a") { spin 0.02 }
    RUBY
    assert_equal %w[755 700 700], %w[tmp tmp/profiles tmp/profiles/slow].map { mode(path(_1)) }
    assert_equal %w[600 600], Dir[path("tmp/**/*.rbsight")].map { mode(_1) }
  end

  def test_crash_reports_are_their_owners_alone
    skip "built without elfutils" unless File.read(File.join(ROOT, "build/generated/libraries.h")).include?("elfutils")
    crash = "File.umask(0); Process.kill(:ABRT, $$); sleep"
    capture(RUBY, "-rrbsight", "-e", "Rbsight.report_crashes(dir: 'api'); #{crash}", env: BASE_ENV, rlimit_core: 0)
    rbsight("run", "--crash-report", "flag/", "--", RUBY, "-e", crash, rlimit_core: 0)
    %w[api flag].each { assert_equal %w[700 600], [path(_1), *recordings(_1)].map { |file| mode(file) } }
  end

  def test_the_page_of_a_private_recording_is_private
    FileUtils.install(File.join(ROOT, "test/recordings/run.rbsight"), path("a"), mode: 0o600)
    rbsight!("view", "a", "--no-open", umask: 0o022)
    assert_equal "600", mode(path("a.html"))
  end

  def test_a_setgid_directory_shares_with_its_group_unless_a_stranger_owns_it
    needs_root
    directory("ours", mode: 0o2770)
    directory("theirs", owner: STRANGER, mode: 0o2777)
    script("File.umask(0o022); %w[ours theirs].each { Rbsight.continuous(dir: _1); spin 0.02 }")
    assert_equal %w[640 600], %w[ours theirs].flat_map { recordings(_1) }.map { mode(_1) }
  end

  def test_workers_and_then_their_master_go_on_recording_as_the_applications_user
    needs_root
    directory("app", owner: USER)
    result = script(<<~RUBY)
      continuous = Rbsight.continuous(dir: "app/tmp/profiles")
      serve = -> { #{DROP}; spin 0.02; continuous.pause.resume; spin 0.02 }
      Process.wait(fork { await { Dir["app/tmp/profiles/*-\#{$$}-*"].any? }; serve.call })
      serve.call
    RUBY
    assert_empty result.err
    assert_equal [[USER, "600"]] * 4, recordings("app/tmp/profiles").map { [File.stat(_1).uid, mode(_1)] }
  end

  def test_only_what_a_spool_has_named_is_uploaded_unasked
    needs_push
    server = backend
    script(<<~RUBY)
      Dir.mkdir("profiles")
      Rbsight.profile(out: "profiles/0-mine.rbsight") { spin 0.02 }
      continuous = Rbsight.continuous(dir: "profiles", push: "otlp=#{server.url}")
      spin 0.02
      continuous.pause
      await { Dir["profiles/.2*.sent"].any? && continuous.stats[:sent] > 0 }
    RUBY
    assert_equal 1, server.accepted.size
    assert_equal ["600"], Dir[path("profiles/.*.sent")].map { mode(_1) }
    rbsight!("push", "profiles/0-mine.rbsight", "--to", "otlp=#{server.url}", env: BASE_ENV)
    assert_equal 2, server.accepted.size
  end
end
