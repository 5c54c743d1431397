# frozen_string_literal: true

require "zlib"
require_relative "../test_helper"

class FormatsTest < RbsightTest
  PROGRAM = "build/test/programs/sample_recording"
  CONSUMERS = ENV.fetch("RBSIGHT_CONSUMERS") { File.join(Dir.home, ".cache/rbsight/consumers") }
  SCHEMAS = ENV.fetch("RBSIGHT_SCHEMAS") { File.expand_path("../shared/formats/schemas", ROOT) }
  EXPORTS = %w[flamegraph collapsed firefox perfetto pprof speedscope callgrind otlp].freeze
  MS = 1_000_000

  # What sample_recording.c records: the CPU milliseconds of each stack, and each metric's total.
  CPU_MS = {
    %w[<main> Job#perform] => 100,
    %w[<main> Report#render] => 450,
    %w[<main> Report#render Zlib.deflate deflate page_fault] => 100,
    %w[<main> Tree#walk Tree#visit Tree#walk] => 150,
    %w[Api#query] => 200
  }.freeze
  TOTALS = {
    "cpu" => 1000 * MS, "wall" => 2100 * MS, "gc" => 50 * MS, "gvl-wait" => 400 * MS, "gvl-caused" => 400 * MS,
    "fiber-wait" => 250 * MS, "waits" => 2, "alloc-objects" => 5000, "alloc-bytes" => 200_000,
    "heap-objects" => 70, "heap-bytes" => 2800
  }.freeze
  SAMPLE_TYPES = %w[cpu wall gc gvl_wait gvl_caused fiber_wait waits alloc_objects alloc_space inuse_objects
    inuse_space].freeze

  def time?(metric) = TOTALS.fetch(metric) >= MS

  def cpu_stacks(scale) = CPU_MS.transform_values { _1 * scale }

  def sample_recording(*arguments)
    capture!("make", "-s", "-C", ROOT, PROGRAM, timeout: 600) unless File.executable?(File.join(ROOT, PROGRAM))
    write_file("sample.rbsight", capture!(File.join(ROOT, PROGRAM), *arguments).out)
  end

  # Returns the path of the export. A browser goes by its suffix.
  def export(format, *options, from: sample_recording)
    path("export.#{format.sub("flamegraph", "svg")}").tap { rbsight!("report", from, "-f", format, "-o", _1, *options) }
  end

  def export_json(...) = JSON.parse(File.read(export(...), encoding: "UTF-8"))

  def tool(name)
    directories = ["#{CONSUMERS}/conda/bin", "#{CONSUMERS}/node/node_modules/.bin", *ENV["PATH"].split(":")]
    directories.map { File.join(_1, name) }.find { File.executable?(_1) } or skip "#{name} is not installed"
  end

  def go_pprof(*arguments)
    pprof = (@@pprof ||= capture!(tool("go"), "tool", "-n", "pprof", timeout: 900).out.chomp)
    result = capture!(pprof, *arguments)
    assert_empty result.err
    result.out
  end

  # Runs one of the errands of browse.js in Chromium, and returns what it saw.
  def browse(*arguments)
    tool("chromium")
    skip "playwright-core is not installed" unless File.directory?(File.join(ROOT, "node_modules/playwright-core"))
    JSON.parse(capture!(tool("node"), File.join(__dir__, "browse.js"), *arguments, timeout: 300).out)
  end

  def otlp(file)
    protoc(file, "opentelemetry/proto/collector/profiles/v1development/profiles_service.proto",
      "opentelemetry.proto.collector.profiles.v1development.ExportProfilesServiceRequest")
  end

  def perfetto(file) = protoc(file, "protos/perfetto/trace/perfetto_trace.proto", "perfetto.protos.Trace")[:packet]

  # A decoded protobuf message: `message[:name]` lists a field's values, and `message.one(:name)` is the first.
  class Message < Hash
    def initialize = super { [] }

    def one(name, *deeper) = deeper.empty? ? self[name].first : self[name].first&.one(*deeper)
  end

  def assert_refused(pattern, *arguments, status: 1, **options)
    result = rbsight(*arguments, **options)
    assert_equal status, result.status.exitstatus, result.err
    assert_match pattern, result.err
    assert_empty result.out
  end

  private

  def protoc(file, schema, type)
    skip "#{schema} is not under #{SCHEMAS}" unless File.exist?(File.join(SCHEMAS, schema))
    result = capture!("sh", "-c", 'exec "$@" <"$0"', file, tool("protoc"), "-I#{SCHEMAS}", "--decode=#{type}", schema)
    assert_empty result.err
    refute_match(/^\s*\d+[ :]/, result.out, "a field is not in the schema")
    parse_text_proto(result.out)
  end

  def parse_text_proto(text)
    open = [Message.new]
    text.each_line(chomp: true) do |line|
      name, value = line.strip.split(/:? /, 2)
      next open.pop if name == "}"

      open.last[name.to_sym] += [parsed = parse_value(value)]
      open << parsed if value == "{"
    end
    open.first
  end

  def parse_value(text)
    return Message.new if text == "{"
    return Integer(text, exception: false) || text.to_sym unless text.start_with?('"')

    text[1..-2].b.gsub(/\\(?:(\d{3})|(.))/) { ($1) ? $1.to_i(8).chr : $2.tr("nrt", "\n\r\t") }.force_encoding("UTF-8")
  end
end
