# frozen_string_literal: true

require_relative "analysis_helper"

# Recordings that are given together.
class InputsTest < AnalysisTest
  WORK = [MAIN, "Shop#price shop.rb:12"].freeze

  def test_a_chunk_counts_once
    record do
      run :main, 1, WORK
      order "flush", instant(1)
      run :main, 2, WORK
    end
    whole = File.binread(path("a.rbsight"))
    first_chunk = whole[0, whole.index(whole[0, 4], 1)]
    {"copy" => whole, "twice" => whole * 2, "early" => first_chunk, "again" => whole + first_chunk}
      .each { |name, bytes| File.binwrite(path(name), bytes) }
    assert_equal 1, report_json("early")["processes"].first["cpu_seconds"]
    [%w[a.rbsight copy], %w[twice], %w[early copy], %w[copy early], %w[again]].each do |files|
      assert_equal json, report_json(*files), files.inspect
    end
  end

  def test_processes_of_different_hosts_stay_apart
    [["web-1", 1], ["web-2", 2], ["web-1", 4], ["web-2", 8]].each { |host, seconds| record(host:) { run :main, seconds, WORK } }
    assert_equal({"web-1" => 5, "web-2" => 10}, json["processes"].to_h { _1.values_at("host", "cpu_seconds") })
  end

  def test_a_stream_that_names_no_host_joins_its_process
    [nil, "web-1", nil].each { |host| record(host:) { run :main, 1, WORK } }
    assert_equal [["web-1", 3]], json["processes"].map { _1.values_at("host", "cpu_seconds") }
  end

  def test_paths_are_shown_from_their_own_processs_directory
    record(pid: 1, directory: "/home") { block :main, 1, [MAIN, "Process.wait"] }
    record(pid: 2, directory: "/srv/shop") { run :main, 1, ["Shop#price app/models/shop.rb:12"] }
    assert_includes summary, "Shop#price  app/models/shop.rb:12"
  end

  def test_relative_paths_are_each_processs_own
    %w[shop blog].each do |name|
      FileUtils.mkdir(path(name))
      File.write(path("#{name}/app.rb"), "def #{name}\n  i = 0; i += 1 while i < 10_000_000 # the #{name}'s loop\nend\n#{name}\n")
      rbsight!("run", "-o", "#{name}.rbsight", "--", RbConfig.ruby, "-C", name, "app.rb")
    end
    %w[shop blog].each do |name|
      assert_includes rbsight!("report", "shop.rbsight", "blog.rbsight", "--method", name).out, "the #{name}'s loop"
    end
  end
end
