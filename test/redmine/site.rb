# frozen_string_literal: true

require "etc"
require "fileutils"
require_relative "database"

module Redmine
  # Redmine's code, gems and data, which every checkout of this user shares.
  module Site
    ROOT = File.expand_path("../..", __dir__)
    OTHER_RUBY = ENV["RBSIGHT_REDMINE_RUBY"]
    RUBY_RELEASE = OTHER_RUBY || "3.3.6"
    HOME = [ENV.fetch("RBSIGHT_REDMINE") { File.join(Dir.home, ".cache/rbsight/redmine") }, *OTHER_RUBY].join("-")
    APP = File.join(HOME, "app")
    INSTALLED = File.join(HOME, "installed")
    DATABASE = Database.new(HOME)

    class << self
      def ready? = File.exist?(INSTALLED) && DATABASE.filled?

      def set_up
        FileUtils.mkdir_p(HOME)
        File.open(File.join(HOME, "lock"), "w") do |lock|
          lock.flock(File::LOCK_EX)
          install unless File.exist?(INSTALLED)
          DATABASE.fill { run(ruby, File.join(__dir__, "app/seed.rb")) } unless DATABASE.filled?
        end
      end

      def ruby = @ruby ||= output_of("bin/rubies", RUBY_RELEASE)

      # What a command needs to run in APP. The checkout's library can be required there, and is not.
      def environment
        ENV.keys.grep(/\A(BUNDLE|GEM_)/).to_h { [_1, nil] }.merge(
          DATABASE.environment,
          "PATH" => [File.dirname(ruby), File.join(HOME, "gems/bin"), ENV["PATH"]].join(":"), "GEM_HOME" => File.join(HOME, "gems"),
          "BUNDLE_GEMFILE" => File.join(APP, "Gemfile"), "RUBYLIB" => File.join(ROOT, "lib"), "LANG" => "C.UTF-8",
          "RAILS_ENV" => ENV.fetch("RAILS_ENV", "production"), "SECRET_KEY_BASE" => "only on loopback", "RUBY_YJIT_ENABLE" => "1"
        )
      end

      private

      def install
        FileUtils.rm_rf(APP)
        FileUtils.mkdir_p(APP)
        run("tar", "--extract", "--no-same-owner", "--strip-components=1", "--file", output_of("tools/debian_source", "redmine", "trixie"))
        FileUtils.cp(%w[database.yml additional_environment.rb].map { File.join(__dir__, "app", _1) }, File.join(APP, "config"))
        FileUtils.cp(File.join(__dir__, "app/Gemfile.local"), APP)
        gemfile = File.join(APP, "Gemfile")
        File.write(gemfile, File.read(gemfile).gsub(/^ *(ruby '|gem '(debug|listen|yard|svg_sprite|rubocop|bundle-audit)).*\n/, ""))
        run("env", "MAKEFLAGS=-j#{Etc.nprocessors}", "bundle", "install", "--quiet", "--jobs=4")
        FileUtils.touch(INSTALLED)
      end

      def run(*command) = system(environment, *command, chdir: APP, out: :err, exception: true)

      def output_of(script, *arguments)
        IO.popen([File.join(ROOT, script), *arguments], &:read).chomp.tap { raise "#{script} failed" unless $?.success? }
      end
    end
  end
end
