# frozen_string_literal: true

require_relative "formats_helper"

class FilesTest < FormatsTest
  def test_a_suffix_picks_the_format
    recording = sample_recording
    {
      "a.svg" => "flamegraph", "A.SVG" => "flamegraph", "a.folded" => "collapsed", "a.collapsed" => "collapsed",
      "a.firefox.json" => "firefox", "a.speedscope.json" => "speedscope", "a.json" => "json", "a.pb.gz" => "pprof",
      "a.pftrace" => "perfetto", "a.callgrind" => "callgrind", "a.otlp" => "otlp", "a" => "summary"
    }.each do |name, format|
      rbsight!("report", recording, "-o", name)
      assert_equal File.binread(export(format, from: recording)), File.binread(path(name)), name
    end
  end

  def test_names_of_formats
    recording = sample_recording
    assert_equal(*%w[summary-by-line summary_by_line].map { rbsight!("report", recording, "-f", _1).out })
    assert_refused(/unknown format "flame".*flamegraph/m, "report", recording, "-f", "flame", status: 2)
  end

  def test_input_that_is_no_profile
    assert_refused(/cannot read absent: No such file/, "report", "absent")
    assert_refused(/has no recordings/, "report", dir)
    assert_refused(/empty: the file is empty/, "report", write_file("empty", ""))
    assert_refused(/empty/, "report", write_file("blank", "\n \n"))
    assert_refused(/not a recording/, "report", write_file("app.rb", "puts :hello\n"))
    assert_refused(/not a recording/, "report", write_file("a.png", "\x89PNG\r\n\x1a\n\0\0\0\rIHDR"))
    assert_refused(/not a recording/, "report", write_file("a.gz", Zlib.gzip("{}")))
    assert_refused(/gzip data ends early/, "report", write_file("cut.gz", Zlib.gzip("a 1\n" * 999)[0..-12]))
  end

  def test_a_file_past_the_size_limit
    File.open(path("huge"), "w") { _1.truncate(2**30 + 1) }
    assert_refused(/huge is larger than the limit of 1024 MiB/, "report", "huge")
  end

  def test_files_of_several_kinds_add_up
    recording = sample_recording
    files = [write_file("a.txt", "# unit: us\nApi#query 7\n"), recording, export("pprof", from: recording)]
    assert_equal 400_007, collapsed(*files).fetch(%w[Api#query])
    assert_operator report_json(*files)["seconds"], :<, 2
  end

  def test_a_file_that_is_named_twice_counts_once
    recording = sample_recording
    File.symlink(recording, path("link"))
    assert_equal collapsed(recording), collapsed(recording, "link", recording)
    alike = %w[a.txt b.txt].map { write_file(_1, "Api#query 7\n") }
    assert_equal({%w[Api#query] => 14}, collapsed(*alike, *alike))
  end

  def test_a_failed_export_leaves_the_file_as_it_was
    recording = sample_recording
    write_file("out/a.svg", "precious")
    assert_refused(/line 2/, "report", write_file("bad.txt", "a 1\nb\n"), "-o", "out/a.svg")
    assert_refused(%r{out/a.svg: File too large}, "report", recording, "-o", "out/a.svg", rlimit_fsize: 100)
    assert_equal "precious", File.read(path("out/a.svg"))
    assert_equal ["a.svg"], Dir.children(path("out"))
  end

  def test_a_full_disk_leaves_the_file_as_it_was
    Dir.mkdir(path("small"))
    unshare = [tool("unshare"), "--map-root-user", "--mount", "sh", "-c"]
    mount = "mount -t tmpfs -o size=4k tmpfs small"
    skip "cannot mount a small file system" unless capture(*unshare, mount).status.success?

    script = "#{mount}; echo precious >small/a.svg; \"$0\" report \"$1\" -o small/a.svg; echo $?; ls -A small; cat small/*"
    result = capture(*unshare, script, RBSIGHT, sample_recording)
    assert_equal "1\na.svg\nprecious\n", result.out
    assert_match(/No space left/, result.err)
  end

  def test_an_export_keeps_links_and_modes
    File.chmod(0o640, write_file("real/a.folded", "old"))
    File.symlink("real/a.folded", path("a.folded"))
    File.symlink("b.folded", path("real/dangling.folded"))
    %w[a.folded real/dangling.folded].each do |link|
      rbsight!("report", write_file("in.txt", "a 1\n"), "-o", link)
      assert File.symlink?(path(link))
    end
    assert_equal ["a 1\n"] * 2, %w[a b].map { File.read(path("real/#{_1}.folded")) }
    assert_equal 0o640, File.stat(path("real/a.folded")).mode & 0o777
  end

  def test_streams_are_written_and_not_replaced
    write_file("in.txt", "a 1\n")
    report = '"$0" report in.txt -f collapsed -o'
    script = "mkfifo pipe; { echo first; #{report} /dev/stdout; cat pipe & #{report} pipe || : >pipe; wait; echo last; } >log"
    capture!("sh", "-c", script, RBSIGHT)
    assert_equal "first\na 1\na 1\nlast\n", File.read(path("log"))
    assert File.pipe?(path("pipe"))
  end

  def test_every_format_takes_an_empty_selection
    recording = sample_recording("timeline")
    EXPORTS.each { assert_path_exists export(_1, "--state", "lock", from: recording) }
    assert_equal [[]], export_json("speedscope", "--state", "lock")["profiles"].map { _1["samples"] }
  end
end
