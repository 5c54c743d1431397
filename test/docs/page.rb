# frozen_string_literal: true

# One of the repository's Markdown files.
class Page
  ROOT = File.expand_path("../..", __dir__)
  FENCE = /^( *)```(\w*)\n(.*?)^\1```$/m
  COMMAND_START = %r{^ *(\$ |sudo |rbsight |bin/|ruby |make |RBSIGHT_\w+=)}

  Block = Struct.new(:language, :text)
  # `shown` is the output that the page prints under it.
  Command = Struct.new(:line, :shown)

  def self.all = Dir.glob(%w[*.md docs/**/*.md], base: ROOT).sort.map { new(_1) }

  def self.for_users = all.select { _1.name.match?(%r{\AREADME|\Adocs/(?!internals/)}) }

  attr_reader :name, :text

  def initialize(name, text = File.read(File.join(ROOT, name), encoding: "UTF-8"))
    @name = name
    @text = text
  end

  # A block that is not marked, and has a line that looks like a command, counts as one of commands.
  def blocks
    text.scan(FENCE).map do |indent, language, body|
      language = "sh" if %w[bash shell zsh].include?(language) || (language.empty? && body.match?(COMMAND_START))
      Block.new(language, body.gsub(/^#{indent}/, ""))
    end
  end

  def code(language) = blocks.select { _1.language == language }.map(&:text)

  def commands
    blocks.flat_map do |block|
      if block.text.start_with?("$ ")
        block.text.split(/^\$ /).drop(1).map { Command.new(*_1.split("\n", 2)) }
      elsif block.language == "sh"
        block.text.gsub("\\\n", "").lines.map { _1.sub(/(\A| )#( .*)?$/, "").strip }.reject(&:empty?).map { Command.new(_1, "") }
      else
        []
      end
    end
  end

  def spans = prose.scan(/`([^`]+)`/).flatten.map { _1.tr("\n", " ") }

  def links = prose.gsub(/`[^`]+`/, "code").scan(/\]\(([^)\s]+)\)/).flatten

  # The files that the links lead to, relative to ROOT.
  def targets = links.grep_v(/\A(https:|#)/).map { File.expand_path(_1[/[^#]+/], File.dirname("/#{name}")).delete_prefix("/") }

  # The cells of each table row under that heading and its subheadings.
  def rows(heading)
    section = prose[/^## #{heading}\n(.*?)(?=^## |\z)/m, 1]
    section.lines.grep(/\A\| `/).map { _1.split(/(?<!\\)\|/)[1..-2].map(&:strip) }
  end

  # As GitHub makes them.
  def anchors = prose.scan(/^#+ (.*)/).flatten.map { _1.downcase.gsub(/[^\w -]/, "").tr(" ", "-") }

  private

  def prose = text.gsub(FENCE, "")
end
