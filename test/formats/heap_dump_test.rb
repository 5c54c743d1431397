# frozen_string_literal: true

require "zlib"
require_relative "../test_helper"

class HeapDumpTest < RbsightTest
  PROGRAM = <<~RUBY
    require "objspace"
    class Page; def initialize = @body = "secret" * 200; end
    module Wiki; PAGES = []; end
    def dump(name) = File.open(name, "w") { ObjectSpace.dump_all(output: _1) }
    def add(count) = count.times { Wiki::PAGES << Page.new }
    ObjectSpace.trace_object_allocations_start
    add(100)
    dump("before.json")
    add(2900)
    GC.disable
    Array.new(3000) { "garbage" * 200 }.clear
    dump("after.json")
    p [Wiki::PAGES, *Wiki::PAGES, *Wiki::PAGES.map { _1.instance_variable_get(:@body) }].sum { ObjectSpace.memsize_of(_1) }
  RUBY

  def setup
    write_file("empty.json", dump_of({}))
    skip "rbsight was built without yajl" if rbsight("report", "empty.json").err.include?("libyajl")
  end

  # `references` has a list for each object's number. Object 0 is the roots.
  def dump_of(references, bytes = Hash.new(40), names: {})
    address = ->(number) { format("0x%x", number * 8) }
    [{type: "ROOT", root: "vm", references: references.fetch(0, []).map(&address)},
      *references.except(0).map do |number, targets|
        {address: address[number], type: names[number] ? "MODULE" : "ARRAY", class: "0x100000", name: names[number],
         references: targets.map(&address), memsize: bytes[number]}.compact
      end].map { "#{_1.to_json}\n" }.join
  end

  def test_real_dumps_and_their_diff
    [RUBY, other_ruby("4.0.6")].each do |ruby|
      bytes = Integer(capture!(ruby, "--disable-gems", "-e", PROGRAM).out)
      report = report_json("after.json")
      pages = report["holders"].find { _1["path"].start_with?("Wiki") }
      assert_match(/\AWiki → an Array\[…\] → a Page → (a String|@body)\z/, pages["path"])
      assert_equal [bytes, 6001, 2], [*pages.values_at("bytes", "objects"), pages["allocated_in"]["line"]]
      assert_match(/are garbage, which is left out/, report["notes"].join)
      change = JSON.parse(rbsight!("diff", "before.json", "after.json", "-f", "json").out)["holders"].first
      assert_equal [pages["path"], 201, 6001], change.values_at("path", "objects_before", "objects_after")
    end
    assert_match(/\+5,800  Wiki → an Array/, rbsight!("diff", "before.json", "after.json").out)
    assert_includes rbsight!("report", "after.json", "-f", "flamegraph").out, "a Page"
    refute_includes rbsight!("report", "after.json", "-f", "collapsed").out, "secret"
    write_file("after.gz", Zlib.gzip(File.binread(path("after.json"))))
    assert_equal report_json("after.json")["holders"], report_json("after.gz")["holders"]
  end

  # Modules 1 to 3 each have a list of eight, and the rest is tangled. A list retains what only it leads to.
  def test_retained_sizes_are_what_would_be_freed
    20.times do |seed|
      random = Random.new(seed)
      references = (7..90).to_h { [_1, Array.new(random.rand(0..2)) { random.rand(31..90) }] }
      references[0] = []
      (1..3).each { |number| references.update(number => [number + 3], number + 3 => [*number * 8 - 1..number * 8 + 6]) }
      bytes = references.keys.to_h { [_1, random.rand(1000..9000)] }
      write_file("a.json", dump_of(references, bytes, names: {1 => "M1", 2 => "M2", 3 => "M3"}))
      rows = report_json("a.json")["holders"]
      assert_equal reached(references).sum(&bytes), rows.sum { _1["bytes"] }
      (1..3).each do |number|
        freed = reached(references) - reached(references.merge(number => []))
        assert_equal freed.sum(&bytes), rows.find { _1["path"].match?(/\AM#{number} .*\[…\]/) }["retained_bytes"], "seed #{seed}"
      end
    end
  end

  def test_a_long_list_that_is_also_indexed
    count = 100_000
    references = {0 => [1, count + 1], count + 1 => [*1..count], **(1..count).to_h { [_1, [_1 % count + 1]] }}
    write_file("a.json", dump_of(references))
    assert_equal count + 1, report_json("a.json")["holders"].sum { _1["objects"] }
  end

  def test_bad_dumps_say_what_is_wrong
    whole = dump_of({0 => [1], 1 => [*2..200], **(2..200).to_h { [_1, []] }})
    {
      whole[0, whole.size / 2] => /a.json is cut short: it lacks 1\d\d objects/,
      whole.lines.first(50).join => /a.json seems cut short: it lacks 15\d objects/,
      Zlib.gzip(whole)[0..-40] => /a.json is cut short/,
      whole.lines.insert(9, "{\"address\":\"0x\n").join => /damaged lines, which are left out: 1, the first being line 10/,
      whole.lines.drop(1).join => /has no roots/
    }.each { |text, note| assert_match note, rbsight!("report", write_file("a.json", text)).out }
    {whole[0, 30] => /ends before its first object/, whole * 2 => /a second heap dump begins on line 202/,
     whole + "nonsense\n" * 2000 => /damaged from line 202 on/}.each { |text, error| assert_refused error, write_file("a.json", text) }
    File.truncate(write_file("a.json", whole), 65 << 30)
    assert_refused(/over the limit of 64 GiB/, "a.json")
    assert_match(/cut.json is cut short/, rbsight("diff", write_file("a.json", whole), write_file("cut.json", whole[0, whole.size / 2])).err)
  end

  private

  def assert_refused(error, file)
    result = rbsight("report", file)
    assert_equal 1, result.status.exitstatus
    assert_match error, result.err
  end

  def reached(references) = [1, 2, 3].tap { |found| found.each { found.concat(references[_1].uniq - found) } }
end
