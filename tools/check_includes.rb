# frozen_string_literal: true

# Fails unless every include points down the layers of ARCHITECTURE.md. Takes the root of a checkout.

# A subfolder that is not listed belongs to the layer above it.
MAY_INCLUDE = {
  "src/base" => %w[],
  "src/os" => %w[base],
  "src/profile" => %w[base],
  "src/heap" => %w[base profile],
  "src/record" => %w[base os profile],
  "src/analysis" => %w[base profile],
  "src/findings" => %w[base profile analysis],
  "src/import" => %w[base profile heap],
  "src/export" => %w[base profile analysis],
  "src/report" => %w[base profile analysis findings export],
  "src/push" => %w[base os profile record analysis import export],
  "src/history" => %w[base os profile record analysis import],
  "src/vm" => %w[base os profile],
  "src/native" => %w[base os profile vm],
  "src/attach" => %w[base os profile record vm native],
  "src/attach/poll" => %w[base os profile record vm native attach],
  "src/attach/bpf" => %w[base os profile record vm native attach],
  "src/cli" => %w[base os profile record analysis findings import export report history push vm native attach attach/poll attach/bpf],
  "src/optional" => %w[base import push attach attach/poll attach/bpf cli],
  "ext/rbsight" => %w[base os profile heap record vm native]
}.freeze

# The extension's files that are no part of its sampler.
BINDINGS = {
  "ext/rbsight/binding/holder_methods.c" => %w[analysis import],
  "ext/rbsight/binding/report.c" => %w[analysis import report os], "ext/rbsight/sinks/sinks.h" => %w[push]
}.freeze

def layer_of(file) = MAY_INCLUDE.keys.select { file.start_with?("#{_1}/") }.max_by(&:size)

def fault(file, header)
  directory = layer_of(file)
  return "#{File.dirname(file)} is no known layer" unless directory
  return "only the extension may include Ruby's headers" if header.match?(%r{\Aruby(\.h|/)}) && directory != "ext/rbsight"
  return "includes are named from src/, without .." if header.include?("..")
  return unless File.file?("src/#{header}")

  layer = layer_of("src/#{header}")&.delete_prefix("src/")
  "#{directory} may not depend on #{layer}" unless [directory.delete_prefix("src/"), *MAY_INCLUDE[directory], *BINDINGS[file]].include?(layer)
end

Dir.chdir(ARGV.fetch(0) { File.expand_path("..", __dir__) })
faults = Dir["{src,ext}/**/*.[ch]"].flat_map do |file|
  File.read(file, encoding: "UTF-8").scan(/^\s*#\s*include\s*["<](.+?)[">]/).filter_map do |(header)|
    fault(file, header)&.then { "#{file} includes #{header}: #{_1}" }
  end
end
abort faults.join("\n") if faults.any?
