# frozen_string_literal: true

# What each format costs on large recordings: `ruby bench/reports.rb [SCALE...] [FORMAT...]`, where scale 1 is one
# million samples in 100,000 stacks, 40 to 120 frames deep. Times are of the whole command, loading included.
require_relative "support/harness"

GENERATOR = "build/bench/large_recording"
Run = Struct.new(:seconds, :bytes)

def all_formats = IO.popen([Bench::RBSIGHT, "report", "-f", "?"], err: %i[child out], &:read)[/one of: (.*)\./, 1].split(", ")

def report(recording, format)
  started = Bench.now
  bytes = IO.popen([Bench::RBSIGHT, "report", recording, "-f", format]) { IO.copy_stream(_1, File::NULL) }
  abort "rbsight report -f #{format} failed" unless $?.success?
  Run.new(Bench.now - started, bytes)
end

# The median of three runs, or a single one on larger recordings.
def measure(scale, formats)
  Dir.mktmpdir("rbsight-bench") do |directory|
    recording = File.join(directory, "large.rbsight")
    system(File.join(Bench::ROOT, GENERATOR), (scale * 1_000_000).round.to_s, (scale * 100_000).round.to_s, out: recording, exception: true)
    formats.to_h do |format|
      runs = Array.new((scale == 1) ? 3 : 1) { report(recording, format) }.sort_by(&:seconds)
      [format, runs[runs.size / 2]]
    end
  end
end

system("make", "-s", "-C", Bench::ROOT, "all", GENERATOR, exception: true)
scales, formats = ARGV.partition { _1.match?(/\A[\d.]+\z/) }
scales = scales.empty? ? [1, 10] : scales.map { Integer(_1, exception: false) || Float(_1) }
formats = all_formats if formats.empty?
results = scales.to_h { [_1, measure(_1, formats)] }

puts Bench.describe_machine, ""
heading = ["Format", *scales.flat_map { ["#{_1}M samples", "Size"] }, "Growth"]
rows = formats.map do |name|
  runs = results.values.map { _1[name] }
  [name, *runs.flat_map { [format("%.2f s", _1.seconds), format("%.1f MB", _1.bytes / 1e6)] }, format("%.1fx", runs.last.seconds / runs.first.seconds)]
end
Bench.table([heading, *rows])
puts
Bench.target("Seconds for the summary of 1M samples", results[1]["summary"].seconds, 1) if results.dig(1, "summary")
if results[1] && results[10]
  growth = formats.to_h { [_1, results[10][_1].seconds / results[1][_1].seconds] }.max_by(&:last)
  Bench.target("Worst growth for ten times the input (#{growth.first})", growth.last, 10)
end
