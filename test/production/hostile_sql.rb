# frozen_string_literal: true

# Random statements whose every value and comment holds a marker, among characters that mislead a wrong reading.
class HostileSql
  WORD = "zqMARKzq"
  NUMBER = "4111222333"
  NOISE = ["'", '"', "`", "\\", "--", "-- ", "/*", "*/", "#", "$$", "$a$", "[", "]", "\n", "\r", ";", ")", "(", ",", ".", " ", "é", " FROM ", "?"].freeze
  # Each server, with either setting for backslashes, and its adapter. Others have none that rbsight knows.
  SERVERS = {postgresql: "PostgreSQL", old_postgresql: "PostgreSQL", mysql: "Mysql2", strict_mysql: "Trilogy", sqlite: "SQLite",
             sqlserver: nil, oracle: nil}.freeze

  def initialize(seed) = @random = Random.new(seed)

  # The text, and the name of its adapter or nil.
  def next
    @server = pick(*SERVERS.keys)
    [statement.join(" "), pick(SERVERS[@server], SERVERS[@server], nil)]
  end

  private

  def pick(*choices) = choices.sample(random: @random).then { _1.respond_to?(:call) ? _1.call : _1 }

  def some(most = 3, &) = Array.new(@random.rand(1..most), &)

  def noise = Array.new(@random.rand(3)) { pick(*NOISE) }.join

  def data = "#{noise}#{WORD}#{noise} #{WORD} #{noise}"

  def postgresql? = @server.end_with?("postgresql")

  def mysql? = @server.end_with?("mysql")

  def statement
    pick(-> { select(2) }, -> { select(2) }, -> { select(1) + [";"] + statement },
      -> { ["INSERT INTO", name, "(", some { name }.join(","), ") VALUES", some { "(#{values})" }.join(",")] },
      -> { ["UPDATE", name, "SET", some { "#{name} = #{value}" }.join(","), comment, "WHERE", condition(1)] },
      -> { [pick("SET ROLE", "CREATE USER a IDENTIFIED BY", "PRAGMA key =", "NOTIFY"), pick(WORD, %("#{WORD}"), value)] })
  end

  def select(depth)
    [comment, "SELECT", some(8) { pick(-> { value }, -> { "#{name}.#{name}" }) }.join(", "), "FROM", name, "WHERE", some { condition(depth) }.join(" AND ")]
  end

  def condition(depth)
    pick(-> { "#{name} #{pick("=", "LIKE", "IS DISTINCT FROM", "- -", "||")} #{comment} #{value}" }, -> { "#{name} IN (#{values})" },
      -> { "TRIM(#{value} FROM #{value}) = #{value}" }, -> { depth.zero? ? value : "EXISTS (#{select(depth - 1).join(" ")})" })
  end

  def values = some { value }.join(",")

  def quote(text, mark, backslashes: %i[old_postgresql mysql].include?(@server))
    mark + text.gsub(/[\\#{mark}]/) { |found|
      if found == mark
        pick(mark, backslashes ? "\\" : mark) + mark
      else
        found * (backslashes ? 2 : 1)
      end
    } + mark
  end

  def value
    choices = [-> { quote(data, "'") }, -> { pick("N", "_utf8") + quote(data, "'") }, pick("-%s", "1.%s", ".%se-3", "0x%s", "x'%s'", "1e%s") % NUMBER]
    choices += [-> { "E#{quote(data, "'", backslashes: true)}" }, -> { "$tag$#{data}$tag$" }, -> { "ARRAY[#{quote(data, "'")}]" }] if postgresql?
    choices << -> { quote(data, '"') } if mysql? || @server == :sqlite
    choices << -> { "5--#{quote(data, "'")}" } if mysql?
    choices << -> { "q'{#{data}}'" } if @server == :oracle
    pick(*choices)
  end

  def name
    text = pick("a", "a", -> { "a#{noise}b" })
    return pick("a", quote(text, "`", backslashes: false)) if mysql?
    return "[#{text.gsub("]", "]]")}]" if @server == :sqlserver

    choices = ["a", quote(text, '"', backslashes: false)]
    choices += ["[#{text.delete("]")}]", quote(text, "`")] if @server == :sqlite
    choices << "a$$" if postgresql?
    pick(*choices)
  end

  def comment
    choices = ["", "", -> { "/* #{data.delete("*")} */" }, -> { "-- #{data.delete(postgresql? ? "\r\n" : "\n")}\n" }]
    choices << -> { "/* /* */ #{data.delete("*")} */" } if postgresql? || @server == :sqlserver
    choices += [-> { "##{data.delete("\n")}\n" }, -> { "/*! #{quote(data, "'")} */" }] if mysql?
    pick(*choices)
  end
end
