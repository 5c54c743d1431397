# frozen_string_literal: true

require_relative "../test_helper"
require_relative "page"

# What can be checked by reading the manual. commands_test.rb runs it.
class PagesTest < RbsightTest
  def test_links_lead_somewhere
    broken = Page.all.flat_map { |page| page.links.grep_v(/\Ahttps:/).reject { leads_somewhere?(page, _1) }.map { "#{page.name}: #{_1}" } }
    assert_empty broken
  end

  def test_the_readme_leads_to_every_page
    reached = ["README.md"]
    reached.each { |name| reached.concat(Page.new(name).targets.grep(/\.md\z/).uniq - reached) }
    assert_empty Page.all.map(&:name) - reached
  end

  def test_the_manual_is_short
    assert_operator Page.for_users.sum { _1.text.split.size }, :<=, 13_400, "Mechanisms and finer limits belong in docs/internals"
  end

  def test_files_that_are_named_exist
    named = Page.all.flat_map { |page| page.spans.flat_map(&:split).grep(%r{\A(bench|bin|examples|ext|lib|sig|src|test|tools|viewer)/[\w/.-]*\z}) }
    assert_empty (named.uniq - %w[bin/rails lib/ruby/]).reject { File.exist?(File.join(ROOT, _1)) }
  end

  def test_json_parses
    Page.all.flat_map { _1.code("json") }.each { assert_kind_of Hash, JSON.parse(_1) }
  end

  def test_no_way_of_writing_a_command_escapes
    page = Page.new("some.md", "```sh\na \\\n  b  # why\n# why\n```\n1. Then\n   ```\n   rbsight c\n   ```\n```console\n$ d\nout\n```\n```\nout\n```\n")
    assert_equal [["a   b", ""], ["rbsight c", ""], ["d", "out\n"]], page.commands.map(&:to_a)
  end

  private

  def leads_somewhere?(page, link)
    file, anchor = link.split("#")
    target = file.empty? ? page.name : File.join(File.dirname(page.name), file)
    File.exist?(File.join(ROOT, target)) && (!anchor || Page.new(target).anchors.include?(anchor))
  end
end
