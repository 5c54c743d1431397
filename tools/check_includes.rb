# frozen_string_literal: true

# Fails unless every include points down the layers of ARCHITECTURE.md. Takes the root of a checkout.

MAY_INCLUDE = {
  "src/base" => %w[],
  "src/profile" => %w[base],
  "src/analysis" => %w[base profile],
  "src/formats" => %w[base profile analysis],
  "src/push" => %w[base profile analysis formats],
  "src/os" => %w[base],
  "src/vm" => %w[base profile os],
  "src/native" => %w[base profile os vm],
  "src/poll" => %w[base profile os vm native],
  "src/bpf" => %w[base profile os vm native poll],
  "src/cli" => %w[base profile analysis formats push os vm native poll bpf],
  "ext/rbsight" => %w[base profile os vm native]
}.freeze

# The extension's files that are no part of its sampler.
BINDINGS = {"ext/rbsight/report.c" => %w[analysis formats], "ext/rbsight/periods.h" => %w[push]}.freeze

def fault(file, header)
  directory = File.dirname(file)
  return "#{directory} is no known layer" unless MAY_INCLUDE.key?(directory)
  return "only the extension may include Ruby's headers" if header.match?(%r{\Aruby(\.h|/)}) && directory != "ext/rbsight"
  return "includes are named from src/, without .." if header.include?("..")
  return unless File.file?("src/#{header}")

  layer = File.dirname(header)
  "#{directory} may not depend on #{layer}" unless [File.basename(directory), *MAY_INCLUDE[directory], *BINDINGS[file]].include?(layer)
end

Dir.chdir(ARGV.fetch(0) { File.expand_path("..", __dir__) })
faults = Dir["{src,ext}/**/*.[ch]"].flat_map do |file|
  File.read(file, encoding: "UTF-8").scan(/^\s*#\s*include\s*["<](.+?)[">]/).filter_map do |(header)|
    fault(file, header)&.then { "#{file} includes #{header}: #{_1}" }
  end
end
abort faults.join("\n") if faults.any?
