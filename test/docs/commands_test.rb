# frozen_string_literal: true

require "net/http"
require_relative "../bpf/bpf_helper"
require_relative "page"
require_relative "stand_ins"

# Runs the commands and Ruby snippets of each page, in the page's order. stand_ins.rb supplies what they name.
class CommandsTest < OutsideTest
  include StandIns

  # Most of a page's time is spent waiting.
  Minitest.parallel_executor = Minitest::Parallel::Executor.new(8)
  parallelize_me!

  # These pages' commands must all be run, here or by the file that has their pattern.
  FOR_USERS = %r{\A(README|help|docs/(guides/|production|reference|reports))}
  RUN_ELSEWHERE = {/\Agem install rbsight-\*\.gem\z/ => "test/project/gem_test.rb"}.freeze
  # On the other pages, what installs packages or takes minutes is only checked for the files that it names.
  TOO_LONG = %r{\A(\w+=\S+ )*(sudo )?(apt-get|debootstrap|gem install|make|npm|node|bin/|tools/|\.ci/|build/|ruby (-\S+ )*(bench|test)/)}
  # What rbsight says when all is well.
  NEWS = /\Arbsight: (recording into|recorded [1-9]|pushed [1-9]|wrote |saved )/
  # A program's exit waits only two seconds for its last uploads.
  LATE = /: no reply from \S+ Timeout was reached$/
  # Not "No CPU time found": a crowded machine may leave a short request without a sample.
  EMPTY = /^(No (thread|process) |Nothing (matches|was recorded)|The recording has no)/
  METHOD = /\b[A-Z]\w+(?:::\w+)*[#.][a-z_]\w*/

  Page.all.each do |page|
    define_method(:"test_commands_of_#{page.name}") { each_or_skip(page.commands) { check(page, _1) } } if page.commands.any?
    define_method(:"test_ruby_of_#{page.name}") { each_or_skip(page.code("ruby")) { check_ruby(_1) } } if page.code("ruby").any?
  end

  def setup = set_up_stand_ins

  def teardown = @backend&.close

  def test_examples_of_the_help
    page = Page.new("help", rbsight!("help", "--markdown").out)
    each_or_skip(page.commands) { check(page, _1) }
  end

  def test_a_wrong_command_fails
    page = Page.new("README.md")
    ["rbsight report app.rbsight --no-such-option", "rbsight report app.rbsight --thread nobody", "rbsight report missing.rbsight | sort",
      "rbsight report app.rbsight --label no=such", "rbsight report /etc/app.rbsight", "rbsight snapshot -p 1"].each do |line|
      assert_raises(Minitest::Assertion, line) { check(page, Page::Command.new(line, "")) }
    end
    assert_raises(Minitest::Assertion) { check(page, Page::Command.new("rbsight report app.rbsight", "Api#renamed")) }
  end

  private

  # One command's missing library must not keep the others from running.
  def each_or_skip(items)
    skipped = items.filter_map do |item|
      yield item
      nil
    rescue Minitest::Skip => reason
      reason.message.lines.first.chomp
    rescue Minitest::Assertion => failure
      raise failure.exception("#{item.respond_to?(:line) ? item.line : item}\n#{failure.message}")
    end
    skip skipped.uniq.join("; and ") if skipped.any?
  end

  def check_ruby(code)
    needs_gems "railties" if code.match?(/rbsight\/rails|config\./)
    assert_empty capture!(RUBY, "snippet.rb", write_file("code.rb", code), env: environment).err
  end

  def check(page, command)
    leave_out_bundler unless page.name.match?(FOR_USERS)
    command.line.split(" && ").each do |line|
      if (file = RUN_ELSEWHERE.find { |pattern, _| line.match?(pattern) }&.last)
        assert_path_exists File.join(ROOT, file)
      elsif line.match?(TOO_LONG) && !page.name.match?(FOR_USERS)
        line.split.grep(%r{\A(bin|bench|test|tools|\.ci)/[\w/.-]+\z}).each { assert_path_exists File.join(ROOT, _1) }
      else
        check_outcome(with_stand_ins(line), command.shown)
      end
    end
  end

  def check_outcome(line, shown)
    check_needs(line)
    uploads = backend.accepted.size
    earlier = recordings
    result = execute(line, shown) { |output| done?(line, output, uploads, earlier) }
    skip result.err if result.err.include?("built without")
    assert_predicate result.status, :success?, result.err
    assert_empty result.err.lines.grep(/\Arbsight: /).grep_v(NEWS).grep_v(LATE)
    assert_empty shown.scan(METHOD).uniq.reject { result.err.include?(_1) }, "shown, and not in:\n#{result.err}"
    refute_match EMPTY, result.err if line.include?("rbsight report")
    line.scan(/(?:-o|--output|--file|>) ([\w.\/-]+)/) { assert File.size?(path(_1.first)), "#{_1.first} is missing or empty" }
    check_recordings(line, earlier)
    assert_operator backend.accepted.size, :>, uploads if line.match?(/push/i)
    assert_empty backend.faults
  end

  def check_needs(line)
    needs_gems "puma" if line.include?("puma")
    %w[man gcore].each { installed!(_1) if line.split.include?(_1) }
    skip "BPF cannot be used here: #{BpfTest.refusal}" if line.match?(/rbsight agent|--engine bpf/) && BpfTest.refusal
    skip "built without libcurl" if line.match?(/push/i) && !rbsight("push", "--help").status.success?
  end

  def check_recordings(line, earlier)
    return unless line.match?(/rbsight (run|record|agent)|serve .*-- |RBSIGHT_(OUT|DIR|SLOW|PUSH)=/)

    made = (recordings - earlier).map(&:first)
    refute_empty made, "it recorded nothing"
    refute_empty JSON.parse(rbsight!("report", *made, "-f", "json").out)["threads"]
  end

  def recordings = Dir[path("{.,tmp/**,var/**,rbsight-recordings}/*.rbsight")].filter_map { [_1, File.mtime(_1)] if File.size?(_1) }

  # Both streams are in the result's `err`. Once the block is satisfied with them, the user presses Ctrl-C.
  def execute(line, shown)
    env = environment
    env = env.merge(rails_environment) if line.end_with?("puma") && !shown.empty?
    shell = line.include?("fpath") ? [installed!("zsh"), "-f"] : ["bash"]
    child = start(*shell, "-o", "pipefail", "-c", line, env:)
    child.input.close
    output = +""
    reader = Thread.new { child.output.each_line { output << _1.dup.force_encoding("UTF-8").scrub } }
    wait_until("its work", timeout: 240) { !child.waiter.alive? || yield(output) }
    interrupt(child)
    wait_until("its end", timeout: 240) { !child.waiter.alive? || output.include?("Still serving") }
    interrupt(child)
    flunk "it does not end:\n#{output}" unless child.waiter.join(60) && reader.join(60)
    Result.new("", output, child.waiter.value)
  end

  def interrupt(child)
    Process.kill("INT", child.pid) if child.waiter.alive?
  rescue Errno::ESRCH
    nil
  end

  # Whether a command that runs until it is stopped has done its work. False for one that ends by itself.
  def done?(line, output, uploads, earlier)
    pushed = !line.match?(/push/i) || backend.accepted.size > uploads
    case line
    when /rbsight serve/ then (!line.end_with?("puma") || requested?(output)) && served?(output)
    when /puma\z/ then requested?(output) && pushed
    when /rbsight top/ then output.match?(/^THREAD.*\n\n/m)
    when /rbsight (agent|record .*(-p|--pid) )/ then (recordings - earlier).any? && pushed
    when /--watch/ then pushed
    end
  end

  def requested?(output)
    address = output[/Listening on (\S+).*Ctrl-C/m, 1]
    address && [*%w[/posts] * 6, *%w[/checkout] * 3, "/feed"].map { |target| Thread.new { get(address + target) } }.each(&:join)
  end

  def get(url) = Net::HTTP.start("127.0.0.1", URI(url).port, nil) { _1.get(URI(url).path) }

  def served?(output)
    address = output[/^Serving (\S+)/, 1]
    address && assert_equal("200", get(address).code)
  end
end
