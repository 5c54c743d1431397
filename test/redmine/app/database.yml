# The server and the password come from libpq's variables.
production:
  adapter: postgresql
  database: redmine
  pool: 32

test:
  adapter: postgresql
  database: <%= ENV.fetch("REDMINE_TEST_DATABASE", "redmine_test") %>
