# frozen_string_literal: true

require "objspace"

# Sites of very different cost and size, in rhythms that mislead a sampler, with an exact count of what each allocated.
#
#   ruby alloc_mix.rb PATTERN SECONDS    prints, as JSON, each site's objects and bytes
module AllocMix
  TEXT = ("word " * 50_000).freeze
  Point = Struct.new(:x, :y)

  class << self
    def dense(count) = count.times { Object.new }

    def arrays(count) = count.times { [_1, _1, _1, _1, _1, _1] }

    def large(count) = count.times { String.new(capacity: 2000) }

    def sparse(count) = count.times { |i| Point.new(i, spin(20)) }

    def bulk(count) = (count / 50_000).times { TEXT.split }

    def spin(steps)
      steps -= 1 while steps > 0
    end

    def calls = @calls ||= Hash.new(0)

    def call(site, count)
      calls[site] += count
      send(site, count)
    end

    # Each pattern is one round.
    def steady = {dense: 50, arrays: 30, large: 6, sparse: 14}.each { |site, count| call(site, count) }

    # A round has a power of two of objects, and lasts about as long as a sampler's period.
    def periodic = {dense: 40_960, arrays: 16_384, large: 4096, sparse: 4096}.each { |site, count| call(site, count) }

    def bursty
      call(:dense, 150_000)
      spin(300_000)
      call(:large, 15_000)
      sleep 0.01
      call(:arrays, 60_000)
      call(:sparse, 15_000)
    end

    # One C method allocates for milliseconds without a safepoint.
    def batched = {dense: 200_000, bulk: 100_000, sparse: 20_000}.each { |site, count| call(site, count) }

    # As in a server, each request comes after a pause, to a thread other than the last one.
    def requests
      Thread.new { {arrays: 5000, dense: 30_000, sparse: 3000}.each { |site, count| call(site, count) } }.join
      sleep 0.004
    end

    def run(pattern, seconds)
      deadline = Process.clock_gettime(Process::CLOCK_MONOTONIC) + seconds
      send(pattern) while Process.clock_gettime(Process::CLOCK_MONOTONIC) < deadline
    end

    # Objects and bytes by site, from Ruby's own count of one more call with the GC off.
    def truth
      calls.to_h do |site, count|
        unit = (site == :bulk) ? 50_000 : 1000
        GC.start
        GC.disable
        objects = -GC.stat(:total_allocated_objects)
        bytes = -ObjectSpace.memsize_of_all
        send(site, unit)
        bytes += ObjectSpace.memsize_of_all
        objects += GC.stat(:total_allocated_objects)
        GC.enable
        ["AllocMix.#{site}", {objects: objects * (count + unit) / unit, bytes: bytes * (count + unit) / unit}]
      end
    end
  end
end

if $PROGRAM_NAME == __FILE__
  require "json"
  AllocMix.run(ARGV.fetch(0), Float(ARGV.fetch(1)))
  puts JSON.generate(AllocMix.truth)
end
