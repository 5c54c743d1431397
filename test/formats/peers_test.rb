# frozen_string_literal: true

require_relative "formats_helper"

# Files that the real stackprof, vernier and rperf write give those tools' own totals.
class PeersTest < FormatsTest
  PROGRAM = <<~RUBY
    def leaf(n) = (i = 0; i += 1 while i < n)
    def even(n) = n.zero? ? leaf(30_000) : [n].each { odd(n - 1) }
    def odd(n) = [n].map { even(n - 1) }
    def garbage = Array.new(5000) { "x" * 50 }
    def work = 12.times { even(_1 * 2); leaf(1_500_000); garbage; sleep 0.005 }
  RUBY

  # Returns what the script prints as JSON.
  def run_peer(name, script)
    gems = File.join(CONSUMERS, "gems")
    skip "#{name} is not installed" if Dir["#{gems}/gems/#{name}-*"].empty?
    program = write_file("program.rb", PROGRAM)
    JSON.parse(capture!(other_ruby("3.4.8"), "-rjson", "-r#{name}", "-r#{program}", "-e", script, env: {"GEM_HOME" => gems}).out)
  end

  # Each name's own and total value.
  def own_and_total(stacks)
    stacks.keys.flatten.uniq.to_h do |name|
      [name, [stacks.sum { |frames, value| (frames.last == name) ? value : 0 }, stacks.sum { |frames, value| frames.include?(name) ? value : 0 }]]
    end
  end

  def test_stackprof_with_and_without_stacks_as_marshal_and_json
    dumps = run_peer("stackprof", <<~RUBY)
      odd_values = [Time.now, /x/, "é".encode("ISO-8859-1"), Object.new, 1..2, String, Kernel, 2**70, 1.5, Rational(1, 3), Hash.new(4)]
      dumps = {"raw" => StackProf.run(mode: :wall, raw: true) { work }, "plain" => StackProf.run(mode: :wall) { work },
        "objects" => StackProf.run(mode: :object, interval: 7) { work }}
      dumps.each do |name, dump|
        File.binwrite("\#{name}.dump", Marshal.dump({earlier: odd_values * 2, **dump}))
        File.write("\#{name}.json", JSON.generate(dump))
      end
      puts JSON.generate(dumps)
    RUBY
    names = %w[Object#leaf Object#garbage String#* Array#each Array#map Kernel#sleep Integer#times]
    dumps.each do |name, dump|
      theirs = dump["frames"].values.to_h { [_1["name"], _1.values_at("samples", "total_samples")] }
      stacks = collapsed("#{name}.dump")
      assert_equal dump["samples"], stacks.values.sum
      assert_operator theirs.slice(*names).size, :>=, 2
      assert_equal theirs.slice(*names), own_and_total(stacks).slice(*names), name
      assert_equal stacks, collapsed("#{name}.json")
      assert_empty stacks.keys.select { _1.drop(1).include?("(garbage collection)") }
    end
    assert_equal [0, dumps["raw"]["missed_samples"]], report_json("raw.dump").values_at("cpu_seconds", "lost_samples")
    assert collapsed("raw.dump", "--lines").keys.any? { _1.last.match?(/\AObject#leaf \(.*program.rb:1\)/) }
    assert_match(/callers are estimated/, rbsight!("report", "plain.dump").out)
  end

  def test_vernier
    theirs = run_peer("vernier", <<~RUBY)
      wall = Vernier.profile(out: "wall.json.gz") { Thread.new { work }.tap { work }.join }
      kept = Vernier.trace_retained(out: "kept.json") { $kept = garbage }
      samples = wall.threads.values.flat_map { _1[:samples].zip(_1[:weights], _1[:sample_categories]) }
      puts JSON.generate(seconds: wall.elapsed_seconds, bytes: kept.total_bytes,
        samples: samples.map { |stack, weight, category| [wall.stack(stack).leaf_frame.label, weight, category] })
    RUBY
    own = own_and_total(collapsed("wall.json.gz", "--metric", "samples")).transform_values(&:first)
    assert_equal theirs["samples"].sum { _2 }, report_json("wall.json.gz")["samples"]
    %w[Object#leaf Kernel#sleep].each { |name| assert_equal theirs["samples"].sum { (_1 == name) ? _2 : 0 }, own.fetch(name) }
    assert_includes 0.05..theirs["seconds"] * 1.5, report_json("wall.json.gz")["seconds"]
    assert_operator total_under(collapsed("wall.json.gz", "--metric", "wall", "--state", "idle"), "Kernel#sleep"), :>, 0
    assert_equal theirs["bytes"], collapsed("kept.json").values.sum
  end

  def test_verniers_last_sample_ends_with_its_threads_last_marker
    thread = {registerTime: 10, stringArray: ["a"], funcTable: {name: [0]}, frameTable: {func: [0]}, stackTable: {frame: [0], prefix: [nil]},
              samples: {stack: [0, 0], time: [10, 60], weight: [10, 100]}, markers: {endTime: [160, nil]}}
    file = write_file("late.json", {meta: {product: "Ruby/Vernier"}, threads: [thread]}.to_json)
    assert_equal({%w[a] => 150_000}, collapsed(file, "--metric", "wall"))
  end

  def test_rperf
    data = run_peer("rperf", <<~RUBY)
      data = Rperf.start(mode: :wall, inherit: false) { Rperf.label(job: "a") { work } }
      %w[a.json.gz a.pb.gz].each { Rperf.save(_1, data) }
      puts JSON.generate(data)
    RUBY
    samples = data["aggregated_samples"]
    microseconds = ->(&wanted) { samples.sum { |frames, ns, _, set| wanted.call(frames.first.last, data["label_sets"][set]) ? ns : 0 } / 1000.0 }
    assert_equal data["sampling_count"], report_json("a.json.gz")["samples"]
    %w[a.json.gz a.pb.gz].each do |file|
      stacks = collapsed(file, "--metric", "wall")
      assert_in_delta microseconds.call { true }, stacks.values.sum, stacks.size
      assert_in_delta microseconds.call { |name, _| name == "Object#leaf" }, own_and_total(stacks)["Object#leaf"].first, stacks.size
      working = collapsed(file, "--label", "job=a")
      assert_in_delta microseconds.call { |_, labels| labels["job"] && !labels["%GVL"] }, working.values.sum, working.size
    end
  end

  def test_speedscope_sampled_and_evented
    assert_equal cpu_stacks(1000), collapsed(export("speedscope"))
    events = [["O", 0, 0], ["O", 1, 1.5], ["C", 1, 4], ["C", 0, 5], ["O", 1, 9], ["C", 1, 10]]
    profile = {type: "evented", unit: "milliseconds", events: events.map { {type: _1, frame: _2, at: _3} }}
    assert_equal({%w[a] => 2500, %w[a b] => 2500, %w[b] => 1000}, collapsed(speedscope(profile)))
    unitless = speedscope({type: "sampled", unit: "none", samples: [[0, 1], [0]], weights: [3, 4]})
    assert_equal [{%w[a] => 4, %w[a b] => 3}, 0], [collapsed(unitless), report_json(unitless)["cpu_seconds"]]
  end

  def test_json_as_editors_and_shells_save_it
    text = JSON.pretty_generate(JSON.parse(File.read(speedscope({unit: "none", samples: [[0, 1]], weights: [3]}))))
    ["\uFEFF#{text}", "\n #{text}\n\n", text.gsub("\n", "\r\n"), "\uFEFF#{text}".encode("UTF-16LE")].each do |saved|
      assert_equal({%w[a b] => 3}, collapsed(write_file("saved.txt", saved.b)))
    end
  end

  def test_bad_files
    dump = Marshal.dump({mode: :cpu, frames: {1 => {name: "a"}}, raw: [1, 1, 5]})
    {
      dump[0..-3] => /Marshal data is cut short/, dump * 2 => /more follows/, Marshal.dump([1]) => /no dump of stackprof/,
      "\4\b#{"[\6" * 1000}" => /damaged/, "\4\b[\4\xFF\xFF\xFF\x3F" => /damaged/,
      Marshal.dump({mode: :cpu, frames: {}, raw: [1, 1, 5]}) => /does not define/,
      Marshal.dump({mode: :cpu, frames: {}, raw: [9, 1]}) => /end within a stack/,
      '{"frames": {"1' => /JSON is cut short/, '{"a": 1}' => /JSON of another kind/
    }.each { |bytes, message| assert_refused(message, "report", write_file("bad", bytes.b)) }
    assert_refused(/negative weight/, "report", speedscope({samples: [[0]], weights: [-1]}))
    assert_refused(/limit of 4.6e18/, "report", speedscope({unit: "seconds", samples: [[0]], weights: [1e30]}))
    assert_refused(/not on top/, "report", speedscope({events: [{type: "C", frame: 0, at: 0}]}))
  end

  private

  def speedscope(profile) = write_file("speedscope.json", {shared: {frames: [{name: "a"}, {name: "b"}]}, profiles: [profile]}.to_json)
end
