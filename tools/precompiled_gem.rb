# frozen_string_literal: true

# ruby tools/precompiled_gem.rb PLATFORM BUILD DESTINATION packs the extensions in BUILD, one for each Ruby, as a
# gem that needs no compiler. A newer Ruby than those takes the source gem.

require "fileutils"
require "rubygems/package"
require "tmpdir"

platform, build, destination = ARGV[0], *ARGV.drop(1).map { File.expand_path(_1) }
root = File.expand_path("..", __dir__)
extensions = Dir["#{build}/ruby-*/rbsight/rbsight.so"].to_h { [_1[%r{/ruby-(\d+\.\d+)[^/]*/rbsight/}, 1], _1] }
binaries = extensions.flat_map { |abi, file| [file, "#{build}/rbsight"].map { ["lib/rbsight/#{abi}/#{File.basename(_1)}", _1] } }.to_h
major, minor = extensions.keys.map { Gem::Version.new(_1) }.max.segments

spec = Gem::Specification.load("#{root}/rbsight.gemspec")
# From a string, RubyGems before 3.3.22 drops the C library, and the gem would then match musl too.
spec.platform = Gem::Platform.new(platform.split("-"))
spec.extensions = []
spec.required_ruby_version = [spec.required_ruby_version.to_s, "< #{major}.#{minor + 1}.a"]
sources = spec.files.grep_v(%r{\A(Makefile|ext/|viewer/|src/(?!base/version\.h))}).to_h { [_1, "#{root}/#{_1}"] }
spec.files = [*sources.keys, *binaries.keys]

Dir.mktmpdir do |stage|
  Dir.chdir(stage) do
    sources.merge(binaries).each do |name, file|
      FileUtils.mkdir_p(File.dirname(name))
      FileUtils.cp(file, name, preserve: true)
    end
    Gem::Package.build(spec, false, false, File.join(destination, spec.file_name))
  end
end
