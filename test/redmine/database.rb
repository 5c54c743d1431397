# frozen_string_literal: true

require "fileutils"
require "securerandom"
require "socket"

module Redmine
  # A PostgreSQL cluster of our own, on a free port of loopback.
  class Database
    SETTINGS = "-c listen_addresses=127.0.0.1 -c unix_socket_directories= -c fsync=off -c max_connections=200 -c jit=off"

    # PostgreSQL refuses to run as root, and another user cannot reach root's home.
    def initialize(home)
      @directory = Process.euid.zero? ? File.join("/var/cache/rbsight", home.tr("/", "-").delete_prefix("-")) : File.join(home, "database")
    end

    def filled? = File.exist?(path("filled"))

    # Makes the cluster anew, and runs it while the block puts the data in.
    def fill(&block)
      remove
      FileUtils.mkdir_p(File.dirname(@directory), mode: 0o755)
      Dir.mkdir(@directory, 0o700)
      File.write(path("password"), SecureRandom.hex)
      FileUtils.chown_R("nobody", nil, @directory) if Process.euid.zero?
      postgres("initdb", "--username=redmine", "--pwfile=password", "--auth=scram-sha-256", "--encoding=UTF8", "--locale=C.UTF-8", "--no-sync")
      while_running(&block)
      FileUtils.touch(path("filled"))
    end

    def running? = File.exist?(path("data/postmaster.pid")) && postgres("pg_ctl", "status", exception: false)

    def start
      FileUtils.rm_f(path("transient"))
      return if running?

      port = TCPServer.open("127.0.0.1", 0) { _1.addr[1] }
      postgres("pg_ctl", "start", "--log=log", "--options=#{SETTINGS} -p #{port}")
    end

    def stop = (postgres("pg_ctl", "stop", "--mode=fast") if running?)

    def remove
      stop
      FileUtils.rm_rf(@directory)
    end

    # Tests share the server. If one of them has started it, the last to leave stops it.
    def while_running
      File.open("#{@directory}.users", "w") do |users|
        one_at_a_time { join(users) }
        yield
      ensure
        one_at_a_time { leave(users) }
      end
    end

    # For libpq, and so for psql and Rails.
    def environment
      return {} unless running?

      {"PGHOST" => "127.0.0.1", "PGPORT" => File.readlines(path("data/postmaster.pid"), chomp: true).fetch(3),
       "PGUSER" => "redmine", "PGPASSWORD" => File.read(path("password")), "PGDATABASE" => "redmine"}
    end

    private

    def one_at_a_time
      File.open("#{@directory}.lock", "w") do |lock|
        lock.flock(File::LOCK_EX)
        yield
      end
    end

    def join(users)
      users.flock(File::LOCK_SH)
      return if running?

      start
      FileUtils.touch(path("transient"))
    end

    def leave(users)
      stop if users.flock(File::LOCK_EX | File::LOCK_NB) && File.exist?(path("transient"))
      users.flock(File::LOCK_UN)
    end

    def path(name) = File.join(@directory, name)

    def postgres(program, *arguments, exception: true)
      @programs ||= IO.popen(%w[pg_config --bindir], &:read).chomp
      as_user = Process.euid.zero? ? %w[setpriv --reuid=nobody --regid=nogroup --clear-groups] : []
      system({"PGDATA" => path("data")}, *as_user, File.join(@programs, program), *arguments,
        chdir: @directory, in: File::NULL, out: File::NULL, close_others: true, exception: exception)
    end
  end
end
