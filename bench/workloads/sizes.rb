# frozen_string_literal: true

# Programs whose size spikes or grows, and some that only seem to. `ruby sizes.rb NAME` runs one.

module Sizes
  # For each: the finding about its size, and the method that this should name.
  ANSWERS = {
    appended_string: %w[memory_spike Sizes.append_lines],
    joined_lines: %w[memory_spike Sizes.join_lines],
    one_string: %w[memory_spike Sizes.pad],
    small_objects: %w[memory_spike Sizes.load_rows],
    slurped_file: %w[memory_spike Sizes.slurp],
    in_a_thread: %w[memory_spike Sizes.append_lines],
    in_an_endpoint: %w[memory_spike Sizes.append_lines],
    in_a_fork: %w[memory_spike Sizes.append_lines],
    repeated_spikes: %w[memory_spike Sizes.pad],
    unfreed_pointers: %w[native_growth Sizes.take_pointer],
    unfreed_small_pointers: %w[native_growth Sizes.take_pointer],
    leak_amid_garbage: %w[native_growth Sizes.take_pointer],
    unclosed_streams: %w[native_growth Sizes.open_stream],
    unmapped_pages: %w[native_growth Sizes.map_pages],
    freed_pointers: [],
    closed_streams: [],
    one_native_buffer: [],
    filled_native_pool: [],
    large_garbage: [],
    paced_garbage: [],
    evicting_cache: [],
    loaded_table: [],
    kept_strings: [],
    kept_inflated_strings: [],
    kept_parsed_documents: [],
    growing_string: [],
    growing_hash: [],
    loading_code: []
  }.freeze

  class << self
    def appended_string = between_chores { append_lines.clear }

    def joined_lines = between_chores { join_lines.size }

    def one_string = between_chores { pad.clear }

    def small_objects = between_chores { Thread.new { load_rows.size }.join }

    def slurped_file = between_chores { slurp.clear }

    def in_a_thread
      busy = Thread.new { paced(2) { chore } }
      between_chores { Thread.new { append_lines.clear }.join }
      busy.join
    end

    def in_an_endpoint = between_chores { Rbsight.request(endpoint: "Exports#create") { append_lines.clear } }

    def in_a_fork = Process.wait(fork { appended_string })

    def repeated_spikes = 4.times { between_chores(0.2) { pad.clear } }

    def unfreed_pointers = paced { take_pointer(100_000) }

    def unfreed_small_pointers = paced { 40.times { take_pointer(2000) } }

    def leak_amid_garbage = paced(4) { [take_pointer(200_000), Array.new(300) { line(_1) }] }

    def unclosed_streams = keeping { open_stream }

    def unmapped_pages = paced { map_pages }

    def freed_pointers = paced { Fiddle.free(take_pointer(200_000)) }

    def closed_streams = paced { open_stream.tap(&:finish).close }

    def one_native_buffer = between_chores(1.2) { take_pointer(100_000_000) }

    def filled_native_pool
      paced(1.7) { take_pointer(200_000) }
      paced(1) { chore }
    end

    def large_garbage = paced(2, 0) { "x" * 1_000_000 }

    def paced_garbage = paced { "x" * 2_000_000 }

    def evicting_cache
      cache = []
      paced(4) do
        cache.concat(Array.new(500) { line(_1) })
        cache.shift(500) if cache.size > 20_000
      end
    end

    def loaded_table = between_chores { @table = Array.new(120_000) { line(_1) } }

    def kept_strings = keeping { "x" * 200_000 }

    def kept_inflated_strings
      packed = Zlib.deflate("x" * 200_000)
      keeping { Zlib.inflate(packed) }
    end

    def kept_parsed_documents
      text = JSON.generate(Array.new(200) { |id| {id:, **("a".."l").to_h { [_1, _1 * 30] }} })
      keeping { JSON.parse(text) }
    end

    def growing_string
      log = StringIO.new
      paced { log.write(Zlib.deflate("x" * 200_000, 0)) }
    end

    def growing_hash
      seen = {}
      paced { 4000.times { seen[seen.size] = true } }
    end

    def loading_code
      %w[rdoc/rdoc rdoc/markdown openssl yaml net/http optparse erb rubygems/installer bundler ripper pp].each do |name|
        require name
        paced(0.2) { chore }
      end
    end

    private

    def now = Process.clock_gettime(Process::CLOCK_MONOTONIC)

    def paced(seconds = 2.5, pause = 0.005)
      ending = now + seconds
      while now < ending
        yield
        sleep pause
      end
    end

    def keeping
      @kept = []
      paced { @kept << yield }
    end

    def between_chores(seconds = 0.6)
      paced(seconds) { chore }
      yield
      GC.start
      paced(seconds) { chore }
    end

    def chore = Array.new(100) { "chore #{_1}" }.sort

    def line(number) = "line #{number}".ljust(1000)

    def append_lines = 150_000.times.with_object(+"") { |number, text| text << line(number) }

    def join_lines = Array.new(80_000) { line(_1) }.join

    def pad = "x" * 120_000_000

    def load_rows = Array.new(600_000) { {id: _1, name: "row #{_1}"} }

    def slurp = File.read("/dev/zero", 120_000_000)

    def take_pointer(size) = Fiddle::Pointer.malloc(size)

    def open_stream = Zlib::Deflate.new.tap { _1 << "text" * 20_000 }

    def map_pages
      @mmap ||= Fiddle::Function.new(Fiddle::Handle::DEFAULT["mmap"], [Fiddle::TYPE_LONG] * 6, Fiddle::TYPE_VOIDP)
      @page ||= "x" * 131_072
      private_anonymous = 0x22
      @mmap.call(0, @page.size, 3, private_anonymous, -1, 0)[0, @page.size] = @page
    end
  end
end

if $PROGRAM_NAME == __FILE__
  %w[fiddle json stringio zlib].each { require _1 }
  Sizes.public_send(ARGV.fetch(0))
end
