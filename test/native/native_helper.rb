# frozen_string_literal: true

require "etc"
require_relative "../test_helper"

class NativeTest < RbsightTest
  FIXTURE = File.join(__dir__, "fixture")
  GAP = "(frames omitted)"
  BUILT = Hash.new { |built, ruby| built[ruby] = File.realpath(Dir.mktmpdir("rbsight-fixture")) }
  Minitest.after_run { BUILT.each_value { FileUtils.remove_entry(_1) } }

  # The command line that starts `ruby` with the fixture extension loaded. rbsight is built for it too.
  def with_fixture(ruby = RUBY)
    library = File.join(BUILT[ruby], "fixture.so")
    unless File.exist?(library)
      build_extension(ruby)
      headers = capture!(ruby, "-e", "puts RbConfig::CONFIG.values_at('rubyhdrdir', 'rubyarchhdrdir')").out
      capture!("cc", "-D_GNU_SOURCE", "-O2", "-g", "-fomit-frame-pointer", "-shared", "-fPIC", "-o", library,
        *headers.lines(chomp: true).map { "-I#{_1}" }, File.join(FIXTURE, "fixture.c"))
    end
    [ruby, "-I", File.join(ROOT, "lib"), "-r", library]
  end

  # Test files run side by side, and two makes would each compile everything, into the same files.
  def build_extension(ruby)
    File.open(File.join(ROOT, "Makefile")) do |lock|
      lock.flock(File::LOCK_EX)
      capture!("make", "-s", "-j#{Etc.nprocessors}", "-C", ROOT, "extension", "RUBY=#{ruby}", timeout: 900)
    end
  end

  def build_plugin(name, entry: "plugin_work")
    capture!("c++", "-O2", "-g", "-shared", "-fPIC", "-DENTRY=#{entry}", "-o", path(name), File.join(FIXTURE, "plugin.cc"))
    path(name)
  end

  def installed?(program) = capture("sh", "-c", "command -v #{program}").status.success?

  def fixture_line(text) = File.readlines(File.join(FIXTURE, "fixture.c")).index { _1.include?(text) } + 1

  def in_order?(frames, expected)
    rest = frames
    expected.all? { |name| (found = rest.index { name === _1 }) && (rest = rest.drop(found + 1)) }
  end

  def assert_in_order(expected, frames)
    assert in_order?(frames, expected), "expected #{expected.inspect} among\n  #{frames.join("\n  ")}"
  end

  # The share of `stacks`' value, or of that under the frame `under`, for which the block is true.
  def share(stacks, under: nil)
    chosen = stacks.select { |frames, _| under.nil? || frames.any?(under) }
    refute_empty chosen, "no stack has #{under.inspect}; the heaviest is #{heaviest(stacks).inspect}"
    chosen.sum { |frames, value| yield(frames) ? value : 0 }.fdiv(chosen.values.sum)
  end

  # A recorder that is short of CPU attaches late, and leaves the program's start unsampled.
  def heaviest(stacks, under: nil)
    stacks.except(["(unsampled)"]).select { |frames, _| under.nil? || frames.any?(under) }.max_by(&:last)&.first
  end
end
