# frozen_string_literal: true

require "io/wait"
require_relative "../test_helper"

# Starts fixtures on a chosen Ruby, and reads them with test/programs/vm_dump.c.
class VmTest < RbsightTest
  VERSIONS = %w[2.5.7 2.6.6 2.7.2 3.1.2 3.2.2 3.3.6 3.4.8 4.0.2 4.0.6].freeze
  BUILDS = [*VERSIONS, "system", "static"].freeze
  DUMP = File.join(ROOT, "build/test/programs/vm_dump")
  EXPORTED = %w[ruby_version rb_during_gc rb_gc_count rb_sym_immortal_count].freeze

  Target = Struct.new(:pid, :facts, :input, :output)

  def self.dump_built? = @dump_built ||= system("make", "-s", "-C", ROOT, "build/test/programs/vm_dump")

  def ruby_for(build) = (build == "system") ? RUBY : other_ruby(build)

  def fixture(name) = File.join(__dir__, "fixtures", name)

  # Yields once the fixture has printed its first line.
  def with_target(*command, env: {})
    Open3.popen2(CLEAN_ENV.merge("LANG" => "C.UTF-8", **env), *command, chdir: dir, pgroup: true) do |input, output, waiter|
      flunk "#{command.join(" ")} said nothing" unless output.wait_readable(120) && (line = output.gets)
      facts = JSON.parse(line.force_encoding("UTF-8"))
      yield Target.new(facts.fetch("pid"), facts, input, output)
    ensure
      kill_group(waiter.pid)
    end
  end

  def with_fixture(build, name, *arguments, env: {}, &block)
    with_target(ruby_for(build), "--disable-gems", fixture(name), *arguments, env: env, &block)
  end

  def run_dump(target, *options, symbols: EXPORTED)
    assert VmTest.dump_built?, "cannot build #{DUMP}"
    capture(DUMP, target.pid.to_s, *options, *image_options(target.pid, symbols))
  end

  def dump_lines(...)
    result = run_dump(...)
    assert result.status.success?, result.err
    result.out.lines.map { JSON.parse(_1) }
  end

  def dump(...) = dump_lines(...).first

  def threads_by_name(report) = report.fetch("threads").to_h { [_1["name"], _1] }

  private

  def kill_group(pid)
    Process.kill("KILL", -pid)
  rescue Errno::ESRCH
    nil
  end

  def image_options(pid, symbols)
    maps = File.readlines("/proc/#{pid}/maps").map(&:split)
    base, *, file = maps.find { _1[5]&.include?("/libruby") } || maps.find { _1[5]&.end_with?("/ruby") }
    described = capture!("readelf", "--wide", "--file-header", "--segments", "--dyn-syms", file).out
    loads = described.scan(/^ +LOAD +\S+ (\S+) \S+ \S+ (\S+) .(.)/).map { |start, size, write| [start.hex, size.hex, write] }
    bias = base.hex - loads.first.first
    addresses = described.scan(/^ *\d+: (\h+) .* \d+ (\w+)$/).to_h(&:reverse).slice(*symbols)
    [
      *loads.map { |start, size, write| "#{(write == "W") ? "rw" : "ro"}=#{bias + start}-#{bias + start + size}" },
      *addresses.map { |name, address| "#{name}=#{bias + address.hex}" },
      *("aarch64=1" if described.match?(/Machine: +AArch64/))
    ]
  end
end
