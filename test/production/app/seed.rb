# frozen_string_literal: true

require "sqlite3"

SQLite3::Database.new("blog.db") do |database|
  database.execute("CREATE TABLE authors (id INTEGER PRIMARY KEY, name VARCHAR)")
  database.execute("CREATE TABLE posts (id INTEGER PRIMARY KEY, author_id INTEGER, title VARCHAR)")
  database.execute("PRAGMA journal_mode = WAL")
  database.transaction do
    (1..50).each do |id|
      database.execute("INSERT INTO authors VALUES (?, ?)", [id, "Author #{id}"])
      database.execute("INSERT INTO posts VALUES (?, ?, ?)", [id, id, "Post #{id}"])
    end
  end
end
