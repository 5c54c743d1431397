# frozen_string_literal: true

# Writes a Makefile that calls the one at the root, so that the gem is built exactly as a checkout is.
#
#   gem install rbsight -- --without-libbpf --with-opt-dir=/opt/local
#   gem install rbsight -- --enable-portable    # on Linux, what macOS and the BSDs get

require "etc"
require "pathname"
require "rbconfig"
require "shellwords"
require_relative "../../lib/rbsight/extension"

module RbsightBuild
  OPTIONAL_LIBRARIES = %w[elfutils libbpf libcurl jansson yajl].freeze
  ROOT = Pathname(__dir__).join("../..").realpath
  HERE = Pathname.pwd.realpath
  LINUX = RUBY_PLATFORM.include?("linux")
  # No test runs on other systems, so a build that fails there must not keep a whole bundle from installing.
  TOLERANCE = LINUX ? "" : "-"

  class << self
    def makefile
      return "all install clean:\n\t@:\n" if Rbsight::Extension.platform_problem || (!LINUX && !compiler)

      check_toolchain
      destination = "\"$(DESTDIR)$(sitearchdir)/rbsight/#{RUBY_VERSION[/\A\d+\.\d+/]}\""
      <<~MAKE
        sitearchdir = #{RbConfig::CONFIG["sitearchdir"]}

        all:
        \t#{TOLERANCE}+#{gnu_make} #{make_arguments.shelljoin.gsub("$", "$$")}

        install: all
        \tmkdir -p #{destination}
        \t#{TOLERANCE}install -m 755 objects/rbsight objects/ruby-#{RUBY_VERSION}/rbsight/rbsight.#{RbConfig::CONFIG["DLEXT"]} #{destination}
        \trm -rf objects

        clean:
        \trm -rf objects
      MAKE
    end

    private

    def gnu_make = RUBY_PLATFORM.match?(/bsd|dragonfly/) ? "MAKEFLAGS= gmake" : "$(MAKE)"

    # Relative paths keep the spaces of the directories above away from make.
    def make_arguments
      ["-j#{Etc.nprocessors}", "-C", ROOT.relative_path_from(HERE).to_s, "extension",
        "BUILD=#{HERE.relative_path_from(ROOT)}/objects", "RUBY=#{RbConfig.ruby}", "CC=#{compiler}",
        "CFLAGS=#{flags("cflags", "-O2 -g")}", "CPPFLAGS=#{cppflags}", "LDFLAGS=#{ldflags}", "WITHOUT=#{refused.join(" ")}",
        *("PORTABLE=yes" if ARGV.include?("--enable-portable"))]
    end

    def refused = ENV.fetch("WITHOUT", "").split | OPTIONAL_LIBRARIES.select { ARGV.include?("--without-#{_1}") }

    # A prebuilt Ruby names the compiler of the machine that built it.
    def compiler
      @compiler ||= [ENV["CC"], RbConfig::CONFIG["CC"], "cc", "gcc", "clang"].compact.find do |command|
        system("#{command} --version", out: File::NULL, err: File::NULL)
      end
    end

    def argument(name) = ARGV.filter_map { _1[/\A--with-#{name}=(.*)/m, 1] }.last

    def flags(name, default = "") = argument(name) || ENV.fetch(name.upcase, default)

    def prefixes = argument("opt-dir").to_s.split(":")

    def cppflags = [flags("cppflags"), *prefixes.map { "-I#{_1}/include".shellescape }].join(" ")

    def ldflags = [flags("ldflags"), *prefixes.map { ["-L#{_1}/lib", "-Wl,-rpath,#{_1}/lib"].shelljoin }].join(" ")

    def check_toolchain
      abort "rbsight needs a C compiler. On Debian or Ubuntu: apt-get install gcc make" unless compiler
      return if File.exist?(File.join(RbConfig::CONFIG["rubyhdrdir"], "ruby.h"))

      abort "rbsight needs Ruby's headers. On Debian or Ubuntu: apt-get install ruby-dev"
    end
  end
end

File.write("Makefile", RbsightBuild.makefile)
