# frozen_string_literal: true

Gem::Specification.new do |spec|
  spec.name = "rbsight"
  spec.version = File.read(File.join(__dir__, "src/base/version.h"))[/"(.+)"/, 1]
  spec.summary = "A profiler that tells why a Ruby program is slow, stuck or growing"
  spec.description = "Records CPU and wall time of every thread, GVL and lock waits, GC, allocations and native " \
    "frames, from inside a process or from outside, and names the line to change."
  spec.authors = ["The rbsight contributors"]
  spec.license = "MIT"
  spec.required_ruby_version = ">= 3.1"

  spec.files = Dir.glob(
    %w[
      CHANGELOG.md LICENSE README.md Makefile docs/**/*.md exe/* ext/rbsight/**/*.{c,h,rb} lib/**/*.rb sig/**/*.rbs
      src/**/*.{c,h,css,js} viewer/*.{css,html,js} examples/*.service
    ],
    base: __dir__
  )
  spec.bindir = "exe"
  spec.executables = ["rbsight"]
  spec.extensions = ["ext/rbsight/extconf.rb"]
end
