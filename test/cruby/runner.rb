# frozen_string_literal: true

# ruby runner.rb SOURCE JOURNAL ARGUMENT...
# CRuby's own test runner, which here notes each test's start and result in a journal. It leaves out the tests that
# the journal already has, so a run that has crashed can go on.
source, journal = ARGV.shift(2)
$LOAD_PATH.unshift(File.join(source, "tool/lib"))
require "test/unit"

done = File.readlines(journal, chomp: true).to_h { [_1.split("\t").first, true] }
owner = Process.pid
note = ->(*words) { File.binwrite(journal, "#{words.join("\t")}\n", mode: "a") if Process.pid == owner }

Test::Unit::TestCase.prepend(Module.new do
  define_method(:run) do |runner|
    name = "#{self.class}##{__name__}"
    next "." if done[name]

    note.call(name, "crashed or hung")
    reports = runner.report.size
    super(runner).tap do |mark|
      note.call(name, {"." => "passed", "" => "passed", "S" => "skipped"}.fetch(mark, "failed"), runner.report.drop(reports).join.b.dump)
    end
  end
end)

$PROGRAM_NAME = File.join(source, "test/runner.rb")
load $PROGRAM_NAME
