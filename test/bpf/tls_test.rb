# frozen_string_literal: true

require_relative "bpf_helper"

# The decoder needs no BPF. The truth is the VM's list of threads, or the C library's word.
class TlsTest < BpfTest
  PROBE = "build/test/programs/tls_probe_elf"

  THREADS = <<~RUBY
    3.times { Thread.new { sleep } }
    Thread.new { Fiber.new { sleep }.resume }
    settle
    ready
    $stdin.gets
  RUBY

  # How the accessors are compiled, and whether they are linked in or loaded.
  MODELS = {
    "x86_64" => [%w[linked -fno-pie -no-pie], %w[linked -fPIC], %w[linked -fPIC -mtls-dialect=gnu2], %w[loaded], %w[loaded -fno-plt -fcf-protection],
      %w[loaded -ftls-model=initial-exec], %w[loaded -mtls-dialect=gnu2], %w[loaded -mtls-dialect=gnu2 -DLARGE]],
    "aarch64" => [%w[linked -fPIE], %w[linked -fPIC], %w[loaded -mbranch-protection=standard], %w[loaded -DLARGE],
      %w[loaded -ftls-model=initial-exec], %w[loaded -mtls-dialect=trad]]
  }.freeze

  def self.built? = @built ||= system("make", "-s", "-C", ROOT, PROBE)

  def probe(*arguments)
    assert TlsTest.built?, "cannot build #{PROBE}"
    capture!(File.join(ROOT, PROBE), *arguments.map(&:to_s)).out.lines(chomp: true)
  end

  def assert_contexts(lines)
    listed, local = lines.map(&:split).transpose

    assert_equal 5, listed.uniq.size
    assert_equal listed, local
  end

  %w[system 3.2.2 3.3.6 3.4.8 4.0.6 static aarch64].each do |build|
    define_method(:"test_live_on_#{build}") do
      assert_contexts probe("threads", start_ruby(THREADS, ruby: (build == "system") ? RUBY : other_ruby(build)).pid)
    end
  end

  def test_stripped_builds
    library, env = copy_libruby(other_ruby("3.4.8"))
    capture!("strip", library)
    capture!("strip", "-o", "stripped", other_ruby("static"))

    assert_contexts probe("threads", start_ruby(THREADS, ruby: other_ruby("3.4.8"), env:).pid)
    assert_contexts probe("threads", start_ruby(THREADS, ruby: path("stripped")).pid)
  end

  def test_cores
    [RUBY, other_ruby("static")].each do |ruby|
      pid = start_ruby(THREADS, ruby:, env: {"MALLOC_ARENA_MAX" => "1"}).pid
      capture!(installed!("gcore"), "-o", "core", pid.to_s)

      assert_contexts probe("core", "core.#{pid}")
    end
  end

  MODELS.each do |machine, models|
    define_method(:"test_every_tls_model_on_#{machine}") do
      compiler = installed!("#{machine}-linux-gnu-gcc")
      runner = RUBY_PLATFORM.start_with?(machine) ? [] : [installed!("qemu-#{machine}"), "-L", "/usr/#{machine}-linux-gnu"]
      host, accessor = %w[host.c accessor.c].map { File.join(__dir__, "fixtures", _1) }
      capture!(compiler, "-c", host)
      capture!(compiler, "-o", "loader", "host.o")
      models.product(%w[default hidden]) do |(kind, *flags), visibility|
        flags += ["-O2", "-DVISIBILITY=\"#{visibility}\"", "-DPADDING=#{flags.include?("-DLARGE") ? 100_000 : 24}", accessor]
        capture!(compiler, *flags, *((kind == "linked") ? %w[host.o -o linked] : %w[-fPIC -shared -o loaded.so]))
        assert_decoded(machine, start(*runner, *((kind == "linked") ? %w[./linked] : %w[./loader ./loaded.so])), flags)
      end
    end
  end

  private

  def assert_decoded(machine, program, flags)
    functions, *truths = Array.new(3) { read_line(program) }
    functions.split.each { assert_includes truths, probe(machine, program.pid, _1).first, flags.join(" ") }
    program.input.close
    finish(program)
  end
end
