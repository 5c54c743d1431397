# frozen_string_literal: true

module Rbsight
  # Finds and loads the C extension. Any Ruby may get here through RUBYOPT, so the syntax is Ruby 2's.
  module Extension
    class << self
      # The rbsight executable that was built with the extension.
      attr_reader :executable

      # Why it could not be loaded, or nil.
      attr_reader :problem

      def activate
        @problem = platform_problem || require_build
        @problem.nil?
      end

      # A list of [extension, executable]: the checkout's, then the installed gem's. The directories are named
      # after the Ruby that they were built for, since loading an extension into another can crash it.
      def builds
        root = File.expand_path("../..", File.dirname(__FILE__))
        abi = RUBY_VERSION[/\A\d+\.\d+/]
        file = RUBY_PLATFORM.include?("darwin") ? "rbsight.bundle" : "rbsight.so"
        installed = ["#{root}/lib", ENV["RBSIGHT_ARCHDIR"], *$LOAD_PATH].compact.map { |directory| "#{directory}/rbsight/#{abi}" }
        pairs = installed.map { |directory| ["#{directory}/#{file}", "#{directory}/rbsight"] } #: Array[[String, String]]
        pairs.unshift(["#{root}/build/ruby-#{RUBY_VERSION}/rbsight/#{file}", "#{root}/build/rbsight"])
      end

      def platform_problem
        if RUBY_ENGINE != "ruby"
          "only CRuby can be profiled, and this is #{RUBY_ENGINE}"
        elsif !RUBY_PLATFORM.match(/\A(x86_64|amd64|aarch64|arm64|universal).*(linux|darwin|bsd|dragonfly)/)
          "only Linux, macOS and the BSDs on x86-64 and aarch64 are supported, and this is #{RUBY_PLATFORM}"
        elsif (RUBY_VERSION.split(".").map(&:to_i) <=> [3, 1]) == -1
          "Ruby #{RUBY_VERSION} is older than 3.1, and only `rbsight record` can profile it"
        end
      end

      # Not Kernel#warn, which programs silence or make raise.
      def tell(message)
        line = message.dup.force_encoding("UTF-8").scrub.gsub(/[[:cntrl:]]/) { |character| character.dump[1..-2] }
        $stderr.write("rbsight: #{line}\n")
        nil
      rescue IOError, SystemCallError, EncodingError
        nil
      end

      private

      def require_build
        extension, @executable = builds.find { |path, _| File.file?(path) }
        return "the extension was not built for Ruby #{RUBY_VERSION} (install the gem with that Ruby)" unless extension

        require File.expand_path(extension)
        nil
      rescue LoadError => error
        "the extension does not load: #{error.message}"
      end
    end
  end
end
