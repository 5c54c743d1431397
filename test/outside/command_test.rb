# frozen_string_literal: true

require "pty"
require_relative "outside_helper"

# How `record` and `top` behave towards the user, and towards a command that they launch.
class CommandTest < OutsideTest
  def on_terminal(*arguments)
    PTY.spawn(CLEAN_ENV.merge("TERM" => "xterm"), RBSIGHT, *arguments, chdir: dir) do |screen, keys, pid|
      seen = +""
      yield keys, ->(text) { wait_until(text) { (seen << screen.readpartial(65_536) if screen.wait_readable(0)) && seen.include?(text) } }
      assert_predicate Process.wait2(pid).last, :success?
      return seen
    end
  end

  def test_a_command_keeps_its_streams_and_status
    result = rbsight("record", "--", RUBY, "--disable-gems", script("print $stdin.read; burn(0.5); exit 7"), stdin: "hello")

    assert_equal ["hello", 7], [result.out, result.status.exitstatus]
    assert_match(/Object#burn/, result.err)
    assert File.exist?(path(result.err[/^Saved (ruby\S*-\d+\.rbsight)\./, 1]))
  end

  def test_a_command_outlives_the_duration
    result = rbsight("record", "-q", "-d", "0.3", "-o", "out.rbsight", "--", RUBY, "--disable-gems", "-e", "sleep 0.8; exit 3")

    assert_equal 3, result.status.exitstatus
    assert_operator report_json("out.rbsight")["seconds"], :<, 0.7
  end

  def test_a_command_that_is_no_ruby
    assert_fails(/no Ruby was seen/, rbsight("record", "--", "sleep", "0.1"))
    assert_empty Dir.children(dir)
  end

  def test_progress_and_ctrl_c
    target = start_ruby(BUSY)
    on_terminal("record", "-p", target.pid.to_s, "-o", "out.rbsight") do |keys, expect|
      expect.call("Recording 1 process: 1 s")
      keys.write("\C-c")
      expect.call("Saved out.rbsight")
    end

    assert_operator total_under(collapsed("out.rbsight"), "Object#work"), :>, 0
    assert_predicate target.waiter, :alive?
  end

  def test_a_killed_recorder_leaves_a_recording
    recorder = start_recording(start_ruby(BUSY).pid)
    wait_until("a flush") { File.size?(path("out.rbsight")) }
    Process.kill("KILL", recorder.pid)

    assert_operator total_under(collapsed("out.rbsight"), "Object#work"), :>, 0
  end

  def test_a_full_disk
    assert_fails(/cannot write .*No space/, rbsight("record", "-p", start_ruby(BUSY).pid.to_s, "-d", "0.05", "-o", "/dev/full"))
  end

  def test_every_way_to_ask_for_a_report
    pid = start_ruby(BUSY).pid.to_s
    {
      %w[-o a.txt -f collapsed] => ["a.txt", /^<main>;.*Object#work.* \d+$/],
      %w[-o b.svg] => ["b.svg", /<svg/],
      %w[-f c -o collapsed] => ["c", /^<main>;/],
      %w[-f d --format collapsed] => ["d", /^<main>;/],
      %w[-f e.out] => ["e.out", /<svg/],
      %w[--file f --format summary --raw-file f.raw.gz --rate 200 --silent --nonblocking --subprocesses] => ["f", /Object#burn/],
      %w[--file g --flame-min-width 0.5 -c -n] => ["g", /<svg/],
      %w[-f collapsed -o h.rbsight.txt --metric wall] => ["h.rbsight.txt", /^<main>;/]
    }.each do |options, (file, pattern)|
      rbsight!("record", "--pid", pid, "--duration", "0.25", *options)
      assert_match pattern, File.read(path(file)), options.join(" ")
    end
    assert_operator total_under(collapsed("f.raw.gz"), "Object#work"), :>, 0
  end

  def test_a_report_needs_no_writable_current_directory
    prefix = unprivileged
    Dir.mkdir(path("locked"), 0o555)
    capture!(*prefix, "env", "-C", "locked", public_rbsight, "record", "--file", path("a.svg"), RUBY, "--disable-gems", script("burn(0.5)"))

    assert_match(/Object#burn/, File.read(path("a.svg")))
    assert File.size?(path("a.svg.rbsight"))
  end

  def test_rbspy_counts_waiting_unless_told_otherwise
    pid = start_ruby("named('napper') { sleep }; settle; #{BUSY}").pid.to_s

    assert_match(/Kernel#sleep/, rbsight!("record", "-p", pid, "-d", "0.25", "-f", "-", "-o", "collapsed").out)
    on_cpu = rbsight!("record", "-p", pid, "-d", "0.25", "-f", "-", "-o", "collapsed", "--on-cpu", "--metric", "wall").out
    assert_match(/Object#work/, on_cpu)
    refute_match(/Kernel#sleep/, on_cpu)
  end

  def test_wrong_usage_fails_before_the_command_starts
    command = ["--", RUBY, "-e", "File.write('ran', '')"]
    {
      %w[-r 0] => /--rate takes/, %w[-d x] => /--duration takes/, %w[-p 1] => /either -p PID or a command/,
      %w[-f flamegrph] => /flamegrph/, %w[--engine dtrace] => /poll or bpf/, %w[--pause --nonblocking] => /forbids/,
      %w[--native=some] => /--native takes/, %w[--metric joy] => /joy/, %w[--force-version new] => /--force-version takes/
    }.each { |options, pattern| assert_fails(pattern, rbsight("record", *options, *command), status: 2) }
    assert_fails(%r{cannot write no/where.svg}, rbsight("record", "-o", "no/where.svg", *command))
    assert_fails(/either -p PID or --core/, rbsight("snapshot"), status: 2)
    assert_fails(/-p 12/, rbsight("top", "12"), status: 2)
    assert_empty Dir.children(dir)
  end

  def test_under_sudo_the_command_runs_as_the_caller
    root!
    unprivileged
    env = {"SUDO_UID" => NOBODY.to_s, "SUDO_GID" => NOBODY.to_s, "SUDO_USER" => "nobody"}
    command = ["--", RUBY, "--disable-gems", script("print Process.euid; burn(0.5)")]

    assert_equal NOBODY.to_s, rbsight!("record", "-o", "a.svg", "--raw-file", "a.rbsight", *command, env:).out
    assert_equal [NOBODY, NOBODY], %w[a.svg a.rbsight].map { File.stat(path(_1)).uid }
    assert_equal "0", rbsight!("record", "--no-drop-root", *command, env:).out
  end

  def test_top_on_a_terminal
    target = start_ruby(%(named("evil\\e[2J") { sleep }; settle; #{BUSY}))
    seen = on_terminal("top", "-p", target.pid.to_s) do |keys, expect|
      expect.call("Object#burn")
      expect.call("TOTAL  CPU time")
      keys.write("w")
      expect.call("TOTAL  wall time")
      keys.write("q")
      expect.call("\e[?1049l")
    end

    assert_match(/main +ruby /, seen)
    assert_match(/evil\S+ +idle /, seen)
    refute_includes seen, "\e[2J"
  end

  def test_top_without_a_terminal_ends_with_its_process
    target = start_ruby(PARKED)
    top = start(RBSIGHT, "top", "-p", target.pid.to_s)
    assert_match(/2 threads/, read_line(top))
    target.input.close
    result = finish(top)

    assert_match(/^clerk +idle .* Shop#wait_for_customers/, result.err)
    assert_match(/process #{target.pid} has exited/, result.err)
    refute_includes result.err, "\e"
  end
end
