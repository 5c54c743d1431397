# frozen_string_literal: true

# ruby test/fuzz/seeds.rb FUZZER DIRECTORY writes that fuzzer's first inputs.

require "fileutils"
require "json"
require "zlib"

module Seeds
  RUBIES = File.expand_path("~/.cache/rbsight/rubies")
  CORES = "build/fuzz/cores"
  FIXTURES = {"zoo" => [], "threads" => %w[ractor spin]}.freeze

  class << self
    def files
      exports = recordings.product(%w[pprof collapsed]).map do |recording, format|
        bytes = IO.popen(%W[build/rbsight report #{recording} -f #{format}], "rb", &:read)
        bytes.start_with?("\x1f\x8b".b) ? Zlib.gunzip(bytes) : bytes
      end
      [*recordings.map { File.binread(_1) }, *exports, rbspy, Zlib.gzip(rbspy), small_core, *documents, *dumps, Zlib.gzip(dumps.first)]
    end

    def documents = [*stackprof.flat_map { [Marshal.dump(_1), _1.to_json] }, *[vernier, rperf, speedscope].map(&:to_json)]

    def records
      recordings.map do |recording|
        chunks = File.binread(recording).split("\x89RBSIGHT".b).drop(1)
        streams = chunks.map { _1[8, 8] }.uniq
        chunks.map do |chunk|
          payload = chunk[48..]
          streams.index(chunk[8, 8]).chr + (chunk.unpack1("x2v").zero? ? payload : Zlib.inflate(payload))
        end.join("\x89RBS".b)
      end
    end

    # Short addresses let mutations rewire the graph.
    def dumps
      kinds = [{type: "CLASS", name: "A", superclass: "0x10"}, {type: "CLASS", singleton: true, superclass: "0x8"},
        {type: "OBJECT", shape_id: 2}, {type: "ARRAY", file: "a.rb", line: 1, method: "b"}, {type: "HASH", class: nil}, {type: "STRING"},
        *%w[env fields iseq constcache].map { {type: "IMEMO", imemo_type: _1} }, *%w[proc ractor VM/thread].map { {type: "DATA", struct: _1} }]
      shapes = [1, 2].map { {address: "0x1000", type: "SHAPE", id: _1, parent_id: _1 - 1, edge_name: "@a#{_1}"} }
      [2, 12].map do |most|
        random = Random.new(most)
        objects = Array.new(30) do |index|
          references = Array.new(random.rand(0..most)) { format("0x%x", random.rand(1..31) * 8) }
          {address: format("0x%x", index * 8 + 8), class: "0x8", references:, memsize: 40 << index % 20, **kinds[index % kinds.size]}.compact
        end
        [*objects, *shapes].map { "#{_1.to_json}\n" }.join
      end
    end

    def texts
      [
        "hGET /a?b HTTP/1.1\r\nHost: localhost:1\r\n\r\n",
        "sSELECT `a`, \"b\" FROM t /* c */ WHERE d = 'e''f' AND g = $1 AND h > 1.5 -- i\n",
        "p#{File.readlines("/proc/self/maps").first(6).join}", "p#{File.read("/proc/self/stat")}",
        "m_ZN26_$LT$T$u20$as$u20$a..B$GT$1f17h0123456789abcdefE", "m_ZN3geo4Grid4fillEi.cold",
        "dpyroscope=http://user:secret@localhost:1/a?b", "dotlp=https://localhost/", "da=%41, b=c",
        "egröße </script> \e[1m \u2028 \u{1f600}"
      ]
    end

    def instructions = ["\0" * 64, "\x40\x01".b + "\x90".b * 1022, "\x40\x01\0\0".b + [0xd503201f].pack("V") * 255]

    # Inputs are damage, so these leave each thread of each core whole. See damage.h.
    def vm = Array.new(cores.size) { _1 }.product([*0..47]).map { |core, thread| [core, thread, thread].pack("C3x48") }
    alias_method :unwind, :vm

    private

    # The released recordings lack the rarer records.
    def recordings
      @recordings ||= begin
        system("build/test/programs/sample_recording", "timeline", out: "build/fuzz/sample.rbsight", exception: true)
        [*Dir["test/recordings/*.rbsight"], "build/fuzz/sample.rbsight"]
      end
    end

    def rbspy
      time = {secs_since_epoch: 1, nanos_since_epoch: 2}
      trace = ["sleep [c function]", "<main>"].map { {name: _1, relative_path: "a.rb", absolute_path: "/a.rb", lineno: 3} }
      lines = [{sample_rate: 50, start_time: time}, *[true, false].map { {trace:, pid: 7, thread_id: 8, time:, on_cpu: _1} }]
      "rbspy02\n#{lines.map { "#{_1.to_json}\n" }.join}"
    end

    def stackprof
      frames = {2**40 => {name: "a", file: "a.rb", line: 1, total_samples: 5, samples: 2, edges: {7 => 4}, lines: {2 => [5, 2]}},
                7 => {name: "Array#each", file: "<cfunc>", total_samples: 4, samples: 3, edges: {2**40 => 1}}}
      plain = {version: 1.2, mode: :cpu, interval: 1000, samples: 5, metadata: {at: Time.at(0), list: [/a/, 1..2, String]}, frames:}
      [plain, {**plain, raw: [2, 2**40, 7, 3, 1, 2**40, 2], raw_lines: [2, 2, 0, 3, 1, 2, 2]}]
    end

    def vernier
      thread = {name: "a", pid: 7, registerTime: 1, unregisterTime: 9, stringArray: ["a", "gem:b-1.0:lib/b.rb", "<cfunc>"],
                funcTable: {name: [0, 0], fileName: [1, 2], lineNumber: [1, nil]}, frameTable: {func: [0, 1], line: [2, 0]},
                stackTable: {frame: [0, 1, 1], prefix: [nil, 0, 0], category: [2, 0, 1]},
                samples: {stack: [0, 1, 2], time: [1.5, 3, 4], weight: [2, 1, 3], weightType: "samples"}}
      {meta: {product: "Ruby/Vernier", categories: %w[Idle Stalled Ruby].map { {name: _1} }}, threads: [thread]}
    end

    def rperf
      samples = [0, 1, 2].map { [[["<C method>", "Kernel#sleep"], ["a.rb", "<main>"]], 1000, _1, _1] }
      {rperf_version: "1", mode: "wall", sampling_count: 4, aggregated_samples: samples, label_sets: [{a: "b"}, {"%GC": "mark"}, {"%GVL": "wait"}]}
    end

    def speedscope
      events = [["O", 0, 0], ["O", 1, 1], ["C", 1, 2.5], ["C", 0, 3]].map { {type: _1, frame: _2, at: _3} }
      {shared: {frames: [{name: "a", file: "a.rb", line: 1}, {name: "b"}]},
       profiles: [{unit: "seconds", events:}, *%w[none bytes].map { {name: "a", unit: _1, samples: [[0, 1], [1]], weights: [1, 2]} }]}
    end

    # One thread, a mapped file that is gone, and one page, which is also the vDSO.
    def small_core
      status, process, auxv, files = 1, 3, 6, 0x46494c45
      notes = {
        status => [11, 7].pack("x12vx18Vx300"), process => [7, "ruby a.rb"].pack("x24Vx28a80"),
        auxv => [33, 0x10000].pack("Q<*"), files => [1, 4096, 0x20000, 0x21000, 0, "/nonexistent"].pack("Q<5a16")
      }.map { |type, body| [5, body.size, type, "CORE", body].pack("V3a8a*") }.join
      start = 64 + 2 * 56
      header = ["\x7fELF", 2, 1, 1, 4, 62, 1, 0, 64, 0, 0, 64, 56, 2, 0, 0, 0].pack("a4C3x9vvVQ<3Vv6")
      segments = [[4, 0, start, 0, 0, notes.size, 0, 4], [1, 5, 0, 0x10000, 0, 4096, 4096, 4096]]
      (header + segments.map { _1.pack("VVQ<6") }.join + notes).ljust(4096, "\0")
    end

    # They are kept, so that a finding can be run again on the same memory.
    def cores
      FileUtils.mkdir_p(CORES)
      rubies = Dir["#{RUBIES}/*/bin/ruby"].to_h { [_1.split("/")[-3], _1] }.merge("system" => RbConfig.ruby)
      if Dir.empty?(CORES)
        rubies.slice("system", *rubies.keys.grep(/\A\d/).uniq { _1.to_f }).each do |name, ruby|
          FIXTURES.each { |fixture, arguments| dump(ruby, name, fixture, arguments) }
        end
      end
      Dir.children(CORES)
    end

    def dump(ruby, name, fixture, arguments)
      jit = (name.to_f >= 3.3) ? ["--yjit-call-threshold=1"] : []
      environment = {"MALLOC_ARENA_MAX" => "1", "LANG" => "C.UTF-8", "RUBYOPT" => nil}
      IO.popen([environment, ruby, "--disable-gems", *jit, "test/vm/fixtures/#{fixture}.rb", *arguments], "r+") do |target|
        target.gets or abort "#{fixture}.rb did not start on #{ruby}"
        system("gcore", "-o", "#{CORES}/#{name}-#{fixture}", target.pid.to_s, %i[out err] => File::NULL, :exception => true)
        system("fallocate", "--dig-holes", "#{CORES}/#{name}-#{fixture}.#{target.pid}") # most of it is zeros
      end
    end
  end
end

fuzzer, directory = ARGV
FileUtils.mkdir_p(directory)
Seeds.public_send(fuzzer).each_with_index { |bytes, index| File.binwrite("#{directory}/seed-#{index}", bytes) }
