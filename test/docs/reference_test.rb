# frozen_string_literal: true

require_relative "../test_helper"
require_relative "page"

# Holds docs/reference.md against the executable and the gem, so that it neither lacks a name nor keeps one that is gone.
class ReferenceTest < RbsightTest
  REFERENCE = Page.new("docs/reference.md")
  # rbsight passes these to its own children.
  PRIVATE_VARIABLES = /\ARBSIGHT_(RUN|ARCHDIR|LIBDIR|PASS_\w+)\z/

  def test_commands
    assert_equal options.keys, names("Commands").map { _1[/\S+/] }.uniq
  end

  def test_each_option_is_listed_with_its_commands
    listed = REFERENCE.rows("Options").flat_map { |option, commands| commands.split(", ").product([spellings(option)]) }
    actual = options.flat_map { |command, list| [command].product(list) }
    assert_equal [[], []], [actual - listed, listed - actual], "[missing, superfluous]"
  end

  def test_options_that_any_page_names_exist
    Page.all.each do |page|
      page.spans.each do |span|
        command, rest = span.match(/\A(?:sudo )?rbsight ([a-z][a-z-]*)(.*)/)&.captures || next
        assert_includes options.keys, command, "#{page.name}: #{span}"
        given = rest.split(/ -- | \\?\| /).first.to_s.scan(/(?<=[ (\[])--?[a-z][a-z-]*/)
        assert_empty given.flat_map { spellings(_1) } - options[command].flatten - ["--help"], "#{page.name}: #{span}"
      end
    end
  end

  def test_states_metrics_and_formats
    {"States" => "--state", "Metrics" => "--metric", "Formats" => "--format"}.each do |heading, option|
      assert_equal choices(option).sort, names(heading).sort
    end
  end

  def test_tables
    row = REFERENCE.rows("Options").find { _1.first.include?("--show") }
    assert_equal choices("--show").sort, row.last.scan(/`(\w+)`/).flatten.sort
  end

  def test_findings
    assert_equal source("src/findings/findings.c").scan(/\[SIGHT_FINDING_\w+\] = \{ "(\w+)"/).flatten.sort, names("Findings").sort
  end

  def test_keys_of_the_json
    assert_empty report_json(File.join(ROOT, "test/recordings/run.rbsight")).keys - names("JSON")
  end

  def test_calls_and_keywords_of_the_ruby_api
    signatures = source("sig/rbsight.rbs")[/.*?^  class Session/m]
    calls = signatures.scan(/def self\.([\w?]+)/).flatten
    assert_equal calls.sort, names("Ruby API").filter_map { _1[/\ARbsight\.([\w?]+)/, 1] }.sort
    assert_empty signatures.scan(/\?(\w+:)/).flatten - REFERENCE.spans
  end

  def test_variables
    read = source("{ext,lib,src}/**/*.{c,h,rb}").scan(/RBSIGHT_[A-Z_]*[A-Z]\b/).uniq.grep_v(PRIVATE_VARIABLES)
    of_options = REFERENCE.spans.grep(/\A\w+:\z/).map { "RBSIGHT_#{_1.chop.upcase}" }
    assert_empty read - of_options - REFERENCE.spans.map { _1[/\w+/] }
  end

  def test_integrations
    REFERENCE.text.scan(%r{"(rbsight/\w+)"}) { assert_path_exists File.join(ROOT, "lib/#{_1.first}.rb") }
  end

  private

  def help
    @help ||= begin
      skip "this build lacks some commands" if rbsight!("--help").out.include?("not in this build")
      Page.new("help", rbsight!("help", "--markdown").out)
    end
  end

  # Such as {"run" => [["-o", "--out"], ["--heap"]]}.
  def options
    @options ||= help.text.scan(/^## ([a-z-]+)$/).flatten.to_h { |command| [command, help.rows(command).map { spellings(_1.first) }] }
  end

  def spellings(text) = text.scan(/(?<![\w-])--?[a-z][a-z-]*/).map { _1.sub("--output", "--out") }

  def choices(option) = help.rows("report").find { spellings(_1.first).include?(option) }.last[/One of: (.*)/, 1].split(", ")

  def names(heading) = REFERENCE.rows(heading).flat_map { _1.first.scan(/`([^`]+)`/).flatten }

  def source(pattern) = Dir.glob(pattern, base: ROOT).map { File.read(File.join(ROOT, _1), encoding: "UTF-8") }.join
end
