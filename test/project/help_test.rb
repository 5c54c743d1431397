# frozen_string_literal: true

require "io/wait"
require "pty"
require_relative "../test_helper"

class HelpTest < RbsightTest
  def test_every_command_has_help_with_examples
    assert_empty %w[run report doctor help] - commands
    commands.each do |command|
      text = rbsight!(command, "--help").out
      assert_equal text, rbsight!("help", command).out
      assert_match(/\AUsage: rbsight #{command} .*^Options:$.*^Examples:$.*rbsight #{command}/m, text)
    end
  end

  def test_examples_use_only_options_that_exist
    commands.flat_map { rbsight!("help", _1).out.partition("Examples:").last.scan(/rbsight (\w+) (.*)/) }.each do |command, rest|
      given = rest.split(/ -- | \| | && |\)/).first.to_s.scan(/(?<=\A| )--?[a-z][a-z-]*/)
      assert_empty given - options_of(command), "rbsight #{command} #{rest}" if commands.include?(command)
    end
  end

  def test_out_and_output_are_one_option
    recording = File.join(ROOT, "test/recordings/run.rbsight")
    %w[--out --output].product([%w[report], %w[view --no-open]]).each do |option, command|
      rbsight!(*command, recording, option, "#{command.first}#{option}")
      assert File.size?(path("#{command.first}#{option}"))
    end
  end

  def test_an_unknown_topic_is_wrong_usage
    result = rbsight("help", "nonsense")
    assert_equal [2, ""], [result.status.exitstatus, result.out]
    assert_includes result.err, "nonsense"
  end

  def test_groff_reads_the_man_page_and_finds_every_option
    needs "groff"
    page = capture!("groff", "-man", "-ww", "-Tascii", "-P-cbou", write_file("rbsight.1", rbsight!("help", "--man").out))
    assert_empty page.err
    commands.each { |command| (options_of(command) - %w[-h --help]).each { assert_includes page.out, _1 } }
  end

  def test_bash_completes
    write_file("some.rbsight", "")
    {
      %w[ru] => %w[run], %w[run --ti] => %w[--timeline], %w[help doc] => %w[doctor], %w[report so] => %w[some.rbsight],
      %w[report -f coll] => %w[collapsed], %w[report --metric = gvl-c] => %w[gvl-caused], %w[run -- ruby --ti] => [],
      %w[run --rate so] => [], %w[run --alloc = so] => [], %w[run -- mapfil] => %w[mapfile]
    }.each do |words, expected|
      script = 'source <("$0" help --bash); COMP_WORDS=(rbsight "$@"); COMP_CWORD=$#; _rbsight; echo "${COMPREPLY[@]}"'
      assert_equal expected, capture!("bash", "-c", script, RBSIGHT, *words).out.split, words.join(" ")
    end
  end

  def test_zsh_completes
    needs "zsh"
    write_file("functions/_rbsight", rbsight!("help", "--zsh").out)
    write_file(".zshrc", "fpath=(#{path("functions")} $fpath); autoload compinit; compinit -u; rbsight() { echo \"<$*>\" }; PS1=ready")
    PTY.spawn({"ZDOTDIR" => dir, "TERM" => "dumb"}, "zsh", "--no-globalrcs", "-i", chdir: dir) do |screen, keys, pid|
      read_until(screen, /ready/)
      {"doc" => "doctor", "run --ti" => "run --timeline", "report --metric gvl-c" => "report --metric gvl-caused"}.each do |typed, whole|
        keys.write("rbsight #{typed}\t\n")
        assert_equal whole, read_until(screen, /<(.*)>.*ready/m)[1]
      end
    ensure
      Process.kill("KILL", pid)
      Process.wait(pid)
    end
  end

  def test_doctor_profiles_a_trial_run
    result = rbsight!("doctor", env: {"PATH" => File.dirname(RUBY), "TMPDIR" => dir})
    assert_match(/^ok +run, Ruby API +profiled Ruby #{RUBY_VERSION}/o, result.out)
    assert_empty Dir.children(dir)
  end

  def test_doctor_says_why_a_ruby_cannot_be_profiled
    assert_match(/^no +run, Ruby API .*command not found/, rbsight!("doctor", env: {"PATH" => dir}).out)
    assert_match(/^no +run, Ruby API .*older than 3.1/, rbsight!("doctor", env: {"PATH" => File.dirname(other_ruby("2.7.2"))}).out)
  end

  def test_doctor_checks_a_process
    skip "this build cannot read processes" unless commands.include?("record")
    IO.popen([RUBY, "-e", "puts; $stdout.flush; $stdin.read"], "r+") do |ruby|
      ruby.gets
      assert_includes rbsight!("doctor", "-p", ruby.pid.to_s).out.partition("\nProcess ").last, RUBY_VERSION
    end
    IO.popen(["cat"], "r+") { assert_equal 1, rbsight("doctor", "-p", _1.pid.to_s).status.exitstatus }
  end

  private

  def commands = @commands ||= rbsight!("--help").out[/^Commands:\n(.*?)\n\n/m, 1].scan(/^  (\w+) +[A-Z]/).flatten

  def options_of(command) = rbsight!("help", command).out.scan(/^ {2,6}(?:(-\w), )?(--[\w-]+)/).flatten.compact

  def needs(program) = capture("sh", "-c", "command -v #{program}").status.success? || skip("#{program} is not installed")

  def read_until(io, pattern)
    text = +""
    until (match = pattern.match(text))
      assert io.wait_readable(60), "gave up waiting for #{pattern.inspect} in #{text.inspect}"
      text << io.readpartial(4096)
    end
    match
  end
end
