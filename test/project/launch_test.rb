# frozen_string_literal: true

require "io/wait"
require "pty"
require_relative "../test_helper"

# The launcher stands in for the command: same streams, same signals, same end.
class LaunchTest < RbsightTest
  # A trap that interrupts `puts` may not call it.
  SIGNAL_LOGGER = <<~RUBY
    %w[HUP INT QUIT TERM USR1 WINCH TTIN TTOU TSTP ALRM].each { |name| trap(name) { $stdout.syswrite("got \#{name}\\n") } }
    trap("USR2") { exit 7 }
    $stdout.syswrite("ready\\n")
    sleep
  RUBY

  def test_streams_and_exit_status_are_the_commands
    result = rbsight("run", "-q", "--", RUBY, "-e", "print $stdin.read.upcase; warn 'note'; exit 42", stdin: "input")
    assert_equal ["INPUT", "note\n", 42], [result.out, result.err, result.status.exitstatus]
  end

  def test_arguments_arrive_untouched_even_without_dashes
    arguments = ["", "a b", "$HOME", "-q", "--", "--help"]
    assert_equal arguments.inspect, rbsight!("run", "-q", RUBY, "-e", "print ARGV.inspect", "--", *arguments).out
  end

  def test_it_dies_of_the_signal_that_killed_the_command
    %w[TERM INT KILL PIPE].each do |name|
      assert_equal Signal.list[name], rbsight("run", "--", "sh", "-c", "kill -#{name} $$").status.termsig, name
    end
  end

  def test_signals_are_passed_on
    IO.popen(CLEAN_ENV, [RBSIGHT, "run", "-q", "--", RUBY, "-e", SIGNAL_LOGGER], chdir: dir, pgroup: true) do |out|
      assert_equal "ready", next_line(out)
      %w[HUP INT QUIT TERM USR1 WINCH TTIN TTOU TSTP ALRM].each do |name|
        Process.kill(name, out.pid)
        assert_equal "got #{name}", next_line(out)
      end
    ensure
      Process.kill("USR2", out.pid)
    end
    assert_equal 7, $?.exitstatus
  end

  # The launcher is stopped meanwhile, so that a copy from it could not merge with the terminal's own signal.
  def test_ctrl_c_arrives_once
    PTY.spawn(CLEAN_ENV, RBSIGHT, "run", "-q", "--", RUBY, "-e", SIGNAL_LOGGER, chdir: dir) do |out, keys, pid|
      assert_equal "ready", next_line(out)
      Process.kill("STOP", pid)
      Process.wait(pid, Process::WUNTRACED)
      keys.write("\C-c")
      assert_match(/got INT\z/, next_line(out))
      Process.kill("CONT", pid)
      %w[USR1 WINCH].each do |name|
        Process.kill(name, pid)
        assert_equal "got #{name}", next_line(out)
      end
    ensure
      %w[CONT USR2].each { Process.kill(_1, pid) }
      Process.wait(pid)
    end
  end

  def test_the_command_inherits_ignored_signals_and_descriptors_and_nothing_more
    inspect = ["sh", "-c", "grep -E '^Sig(Ign|Blk)' /proc/self/status; ls /proc/self/fd"]
    wrapper = ["sh", "-c", "trap '' HUP; exec \"$@\" 5</dev/null", "sh"]
    assert_equal capture!(*wrapper, *inspect).out, capture!(*wrapper, RBSIGHT, "run", "--", *inspect).out
  end

  def test_status_survives_a_parent_that_ignores_sigchld
    script = "trap('CHLD', 'IGNORE'); exec(*ARGV)"
    assert_equal 5, capture(RUBY, "-e", script, RBSIGHT, "run", "--", "sh", "-c", "exit 5").status.exitstatus
  end

  def test_status_survives_a_closed_stderr
    assert_equal 5, capture("sh", "-c", 'exec "$@" 2>&-', "sh", RBSIGHT, "run", "--", RUBY, "-e", "exit 5").status.exitstatus
  end

  def test_a_command_that_cannot_run_leaves_the_old_recording
    write_file("old.rbsight", "precious")
    write_file("plain.rb", "")
    File.chmod(0o755, write_file("orphan", "#!/no/such/ruby\n"))
    {
      "no-such-command" => /"no-such-command": command not found/, "./plain.rb" => /Permission denied.*\n.*ruby .\/plain.rb/,
      "./orphan" => %r{"/no/such/ruby", the interpreter}, dir => /Is a directory/
    }.each do |command, cause|
      result = rbsight("run", "-o", "old.rbsight", "--", command)
      assert_equal 1, result.status.exitstatus
      assert_match cause, result.err
      assert_equal "precious", File.read(path("old.rbsight"))
    end
  end

  def test_bad_options_fail_before_the_command_starts
    write_file("file", "")
    {
      %w[--rate 0] => [2, "--rate"], %w[-r fast] => [2, '"fast"'], %w[--alloc=0] => [2, "--alloc"],
      %w[--native=some] => [2, "--native"], %w[--wrong] => [2, "--wrong"], %w[-o -] => [2, "file's name"],
      %w[-o missing/a.rbsight] => [1, "missing/a.rbsight: No such file"], %w[-o .] => [1, "Is a directory"],
      %w[--crash-report file] => [1, "file: Not a directory"]
    }.each do |options, (status, cause)|
      result = rbsight("run", *options, "--", "touch", "started")
      assert_equal status, result.status.exitstatus, options
      assert_includes result.err, cause
      assert_equal ["file"], Dir.children(dir)
    end
  end

  def test_no_command_is_wrong_usage
    [%w[run], %w[run --]].each do |arguments|
      result = rbsight(*arguments)
      assert_equal 2, result.status.exitstatus
      assert_includes result.err, "no command to run"
    end
  end

  def test_it_refuses_to_record_over_the_script
    write_file("app.rb", "puts 1")
    assert_includes rbsight("run", "-o", "app.rb", "--", RUBY, "./app.rb").err, "would overwrite app.rb"
    assert_equal "puts 1", File.read(path("app.rb"))
  end

  private

  def next_line(io)
    assert io.wait_readable(60), "the command printed nothing"
    io.gets.chomp
  end
end
