# frozen_string_literal: true

require_relative "files_helper"

# Uploads run in a process of their own, of which the program notices nothing.
class UploadHelperTest < FilesTest
  def setup
    super
    needs_push
  end

  def test_the_program_has_no_libcurl_no_socket_no_child_and_no_sigchld
    server = backend { write_file("arrived", "") && wait_until("the look") { File.exist?(path("looked")) } && nil }
    result = script(<<~RUBY)
      def sockets = Dir["/proc/self/fd/*"].count { (File.readlink(_1) rescue "").start_with?("socket:") }
      signals = 0
      trap(:CHLD) { signals += 1 }
      reader, writer = IO.pipe
      writer.close_on_exec = false
      #{upload_to server}
      await { File.exist?("arrived") }
      writer.close
      seen = {sockets:, end_of_pipe: reader.read_nonblock(1, exception: false).nil?, children: (Process.wait(-1, Process::WNOHANG) rescue $!.class)}
      File.write("looked", "")
      await { continuous.stats[:sent] == 1 }
      print seen.merge(signals:, libcurl: File.read("/proc/self/maps").include?("libcurl")).to_json
    RUBY
    assert_equal({"sockets" => 0, "end_of_pipe" => true, "children" => "Errno::ECHILD", "signals" => 0, "libcurl" => false}, JSON.parse(result.out))
  end

  def test_helpers_show_no_secret_and_end_with_the_program
    server = backend { :hang }
    program = start(RUBY, write_file("script.rb", "#{PRELUDE}#{upload_to(server).sub("//", "//me:hunter2@")}; sleep"), env: {"DATABASE_URL" => "hunter3"})
    wait_until("the upload") { server.attempts.any? }
    keeper, = children_of(program)
    helper, = children_of(keeper)
    refute_includes File.read("/proc/#{helper}/cmdline"), "hunter2"
    refute_includes File.read("/proc/#{helper}/environ"), "hunter3"
    stop(program, "KILL")
    wait_until("their end") { [keeper, helper].none? { running?(_1) } }
  end

  def test_a_filter_that_kills_for_a_connection_costs_the_upload_and_not_the_program
    server = backend
    code = "#{PRELUDE}#{upload_to server}; await { continuous.stats[:retries] > 0 }"
    result = capture!(File.join(ROOT, "build/test/programs/kill_on_connect"), RUBY, write_file("script.rb", code), env: BASE_ENV)
    assert_match(/\Arbsight: cannot push for now.*seccomp filter forbids\n\z/, result.err)

    script("continuous = Rbsight.continuous(dir: 'profiles', push: 'otlp=#{server.url}', paused: true, period: 1); await { continuous.stats[:sent] == 1 }")
    assert_equal 1, server.accepted.size
  end

  def test_it_works_for_a_program_that_ignores_sigchld_and_has_moved
    server = backend
    assert_empty script("trap(:CHLD, 'IGNORE'); #{upload_to server}; Dir.chdir('/'); await { continuous.stats[:sent] == 1 }").err
  end

  private

  def upload_to(server) = "continuous = Rbsight.continuous(dir: 'profiles', push: 'otlp=#{server.url}'); spin 0.02; continuous.pause"

  def status_of(pid)
    File.read("/proc/#{pid}/status")
  rescue Errno::ENOENT, Errno::ESRCH
    ""
  end

  def children_of(pid) = Dir.children("/proc").grep(/\A\d+\z/).select { status_of(_1).match?(/^PPid:\t#{pid}$/) }

  def running?(pid) = status_of(pid).match?(/^State:\t[^Z]/)
end
