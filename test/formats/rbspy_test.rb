# frozen_string_literal: true

require_relative "formats_helper"

class RbspyTest < FormatsTest
  HEADER = "rbspy02\n#{{sample_rate: 50, rbspy_version: "0.45.0", start_time: nil}.to_json}\n"

  def setup
    result = rbsight("report", write_file("empty.gz", Zlib.gzip(HEADER)))
    skip "rbsight was built without jansson" if result.err.include?("libjansson-dev")
  end

  def sample(name, on_cpu)
    trace = [name, "<main>"].map { {name: _1, relative_path: "a.rb", absolute_path: "/app/a.rb", lineno: 3} }
    "#{{trace: trace, pid: 7, thread_id: 2**63 + 1, time: nil, on_cpu: on_cpu}.to_json}\n"
  end

  def test_a_real_recording_reads_as_rbspy_reports_it
    script = "def nap = sleep(0.05)\nnap until File.exist?('done')\n"
    target = spawn(CLEAN_ENV, other_ruby("3.3.6"), "-e", "File.write('ready', '')", "-e", script, chdir: dir)
    wait_until("the target") { File.exist?(path("ready")) }
    result = capture(tool("rbspy"), *%W[record -p #{target} -d 1 -r 100 --silent --format collapsed --file theirs --raw-file raw.gz])
    skip "rbspy may not attach here" if result.err.match?(/permi/i)
    assert result.status.success?, result.err

    theirs = collapsed("theirs")
    assert_operator total_under(theirs, /nap/), :>, 0
    assert_equal theirs.transform_values { _1 * 10_000 }, collapsed("raw.gz", "--metric", "wall")
    assert_equal collapsed("raw.gz", "--metric", "wall"), collapsed("raw.gz")
    capture!(tool("rbspy"), *%w[report --format pprof --input raw.gz --output theirs.pb.gz])
    assert_empty collapsed("theirs.pb.gz").keys - theirs.keys
  ensure
    write_file("done", "")
    Process.wait(target) if target
  end

  def test_cpu_time_is_told_from_wall_time
    raw = write_file("raw.gz", Zlib.gzip(HEADER + sample("work", true) * 2 + sample("sleep [c function]", false)))
    assert_equal({["<main> (/app/a.rb:3)", "work (/app/a.rb:3)"] => 40_000}, collapsed(raw, "--lines"))
    assert_equal({%w[<main> work] => 40_000, %w[<main> sleep] => 20_000}, collapsed(raw, "--metric", "wall"))
  end

  def test_a_cut_file_gives_its_whole_samples
    whole = Zlib.gzip(HEADER + sample("work", true) * 3, level: Zlib::NO_COMPRESSION)
    assert_equal({%w[<main> work] => 40_000}, collapsed(write_file("raw.gz", whole[0..-30])))
    assert_match(/ends early/, rbsight!("report", "raw.gz").then { _1.out + _1.err })
  end

  def test_bad_files
    assert_refused(/line 4 /, "report", write_file("raw.gz", Zlib.gzip("#{HEADER}#{sample("a", nil)}{oops\n")))
    assert_refused(/layout 1/, "report", write_file("raw.gz", Zlib.gzip("rbspy01\n")))
  end
end
