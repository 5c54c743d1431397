# frozen_string_literal: true

require "json"
require "open3"
require "rbconfig"
require_relative "disguise"

module Diagnosis
  ROOT = File.expand_path("../..", __dir__)
  RBSIGHT = File.join(ROOT, "build/rbsight")

  # A program with one planted cause, or none. Its first line has the answer, in JSON after "# answer:":
  # the "kind" of the first finding (null for no finding), the "culprit" methods that are accepted,
  # "flags" for `rbsight run`, and options for "ruby".
  class Case
    attr_reader :path, :answer

    def self.all_in(path) = (File.directory?(path) ? Dir[File.join(path, "*.rb")] : [path]).filter_map { read(_1) }

    def self.read(path)
      answer = File.foreach(path).first[/\A# answer: (.*)/, 1]
      answer && new(File.expand_path(path), JSON.parse(answer))
    end

    def initialize(path, answer)
      @path = path
      @answer = answer
    end

    def name = File.basename(path, ".rb")

    # Raises with the program's output if it fails.
    def record(recording, ruby: RbConfig.ruby, disguised: false)
      script = disguised ? File.join(File.dirname(recording), "#{Disguise.rename(File.basename(recording, ".*"))}.rb") : path
      File.write(script, disguise.source) if disguised
      output, status = Open3.capture2e("timeout", "120", RBSIGHT, "run", "--quiet", "--out", recording, *answer["flags"],
        "--", ruby, *answer["ruby"], script, chdir: File.dirname(script))
      raise "#{name} failed: #{output.lines.last(3).join}" unless status.success?
    end

    def findings(recording)
      output, status = Open3.capture2(RBSIGHT, "report", "--format", "json", recording)
      raise "#{name} has no report" unless status.success?
      JSON.parse(output).fetch("findings")
    end

    def right?(findings, disguised: false)
      first = findings.first
      return first.nil? unless answer["kind"]
      function = first&.dig("culprit", "function")
      return false unless first && first["kind"] == answer["kind"]
      answer["culprit"].empty? || accepts?(disguised ? disguise.reveal(function) : function)
    end

    def healthy? = answer["kind"].nil?

    private

    def disguise = @disguise ||= Disguise.new(File.read(path))

    # Blocks are folded into their method, and before Ruby 3.4 a top-level method has no class.
    def accepts?(function)
      [function, *answer["culprit"]].map { _1.to_s.sub(/\Ablock (\(.*?\) )?in /, "").delete_prefix("Object#") }
        .then { |found, *accepted| accepted.include?(found) }
    end
  end
end
