# frozen_string_literal: true

module Torture
  # What a mix's process holds at the end: the objects that it has gained, and its RSS. It passes through files.
  Footprint = Struct.new(:objects, :rss_kb)

  class Footprint
    # Stale words on the stacks keep up to a thousand objects alive, profiled or not.
    OBJECTS_ALLOWED = 2000
    RSS_ALLOWED_KB = 16 << 10
    # Native frames need libruby's symbols and unwind tables, which take 30 MB.
    NATIVE_RSS_ALLOWED_KB = 64 << 10
    # ASan keeps freed memory.
    SANITIZED = ENV.fetch("LD_PRELOAD", "").include?("libasan")

    class << self
      def live_objects
        2.times { GC.start }
        # GC.stat's count misses allocations that Ractors make at once.
        ObjectSpace.count_objects.then { _1[:TOTAL] - _1[:FREE] }
      end

      # In the mix's process. The profiler holds a sampled object until it has named it, so it gets a moment for that.
      def save(objects_before)
        limit = File.exist?("limit") ? Integer(File.read("limit")) : Float::INFINITY
        gained = nil
        20.times { ((gained = live_objects - objects_before) <= limit) ? break : sleep(0.1) }
        File.write("footprint", "#{gained} #{File.read("/proc/self/status")[/^VmRSS:\s*(\d+)/, 1]}")
      end

      def read(dir) = new(*File.read(File.join(dir, "footprint")).split.map { Integer(_1) })
    end

    def set_as_limit(dir) = File.write(File.join(dir, "limit"), objects + OBJECTS_ALLOWED)

    def -(other) = Footprint.new(objects - other.objects, rss_kb - other.rss_kb)

    def allowed?(native:) = objects <= OBJECTS_ALLOWED && (SANITIZED || rss_kb <= (native ? NATIVE_RSS_ALLOWED_KB : RSS_ALLOWED_KB))

    def to_s = "#{objects} live objects and #{rss_kb >> 10} MB of RSS"
  end
end
