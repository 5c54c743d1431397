# frozen_string_literal: true

# The skips that CI accepts, by their messages. CI installs every tool, gem and library, so none may be missing there.
module ExpectedSkips
  REASONS = {
    "CI runs the test on another Ruby, which has the feature" => [
      /\bRuby \d\.\d(?!.* not installed)/, /\Athis Ruby has no [YZ]JIT/
    ],
    "The kernel, its settings or the processor are the machine's own" => [
      /\ABPF cannot be used here: (?!.*built without)/, /\A(this|the) kernel\b/, /\Anamespaces (are forbidden|cannot be made) here/,
      /\Ano (writable )?cgroup2? (is mounted|can be made)/, /\Acannot mount a small file system/, /\Acores (go elsewhere|are forbidden)/,
      /\Aonly ancestors may read a process/, /\Aonly the cores of x86-64/
    ],
    "CI also runs the test on the other build" => [/\Athe portable build lacks /, /\Athis is not the portable build/, /\AASan needs /],
    "CI need not run as root" => Process.euid.zero? ? [] : [/\Aonly root can /, /\Arbspy may not attach/, /no permission/],
    "Other projects' schemas are not in the repository, and RBSIGHT_SCHEMAS may name a copy" => [/\.proto is not under /]
  }.freeze

  def self.include?(message) = REASONS.values.flatten.any? { _1.match?(message) }
end
