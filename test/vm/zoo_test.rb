# frozen_string_literal: true

require_relative "vm_helper"

# Each Ruby's own backtraces are the truth. docs/internals/vm-reader.md lists the ways in which they differ from ours.
class ZooTest < VmTest
  # What Ruby 3.4 says, for the Rubies that cannot say it themselves.
  QUALIFIED = {
    "included" => ["Greeting#greet"],
    "module method" => ["Greeting.announce"],
    "module function" => ["Greeting.either"],
    "prepended" => ["Zoo::Animal#speak", "Loud#speak"],
    "refined" => ["shine"],
    "alias" => ["Zoo::Animal#original"],
    "many variables" => ["Zoo::Cat#purr"],
    "blocks" => ["block (3 levels) in Zoo::Animal#blocks", "Kernel#catch", "block (2 levels) in Zoo::Animal#blocks", "Hash#each"],
    "rescue" => ["block in Zoo::Animal#rescuing", "Array#each_index", "Zoo::Animal#rescuing", "block in <main>"],
    "eval" => ["block in Zoo::Animal#evaluating", "Array#each_index", "Zoo::Animal#evaluating", "Kernel#eval"],
    "svar" => ["block in Zoo::Animal#matching", "Array#each_index", "Zoo::Animal#matching"],
    "größe" => ["Zoo::Animal#größe_日本語"],
    "singleton" => ["Zoo::Animal.create"],
    "object singleton" => ["only"],
    "define_method" => ["block (2 levels) in <class:Animal>", "Array#each_index", "block in <class:Animal>"],
    "define_method in method" => ["block in Zoo::Animal#generate"],
    "anonymous" => ["hidden"],
    "under anonymous" => ["deep"],
    "named later" => ["Zoo::Named#late"],
    "class body" => ["singleton class", "<class:Body>", "<module:Zoo>", "<main>", "Kernel#eval"],
    "loaded" => ["block in <top (required)>", "Array#each_index", "<top (required)>", "Kernel#load"]
  }.freeze

  [*BUILDS, "aarch64"].each do |build|
    # The command does not take an emulator for a Ruby.
    define_method(:"test_snapshot_on_#{build}") do
      with_fixture(build, "zoo.rb") { assert_zoo(_1, (build == "aarch64") ? dump(_1) : snapshot(_1)) }
    end

    define_method(:"test_without_any_symbol_on_#{build}") do
      with_fixture(build, "zoo.rb") { assert_zoo(_1, dump(_1, symbols: [])) }
    end
  end

  VERSIONS.each do |version|
    define_method(:"test_stripped_copy_of_#{version}") do
      library = Dir[File.expand_path("../../lib/libruby.so.?.?", other_ruby(version))].first
      capture!("strip", "-o", path(File.basename(library)), library)
      with_fixture(version, "zoo.rb", env: {"LD_PRELOAD" => path(File.basename(library))}) do |target|
        assert_equal [dir], File.read("/proc/#{target.pid}/maps").scan(%r{(\S+)/libruby}).flatten.uniq
        assert_zoo(target, snapshot(target))
      end
    end
  end

  jits = {"3.1.2" => "yjit", "3.3.6" => "yjit", "3.4.8" => "yjit", "4.0.2" => "yjit", "4.0.6" => "zjit"}.to_a
  # No package has a newer Ruby, so one is tested when it runs this file.
  jits += [%w[system yjit], %w[system zjit]] if RUBY_VERSION >= "4.1"
  jits.each do |version, jit|
    define_method(:"test_#{jit}_on_#{version}") do
      command = [ruby_for(version), "--disable-gems", "--#{jit}", "--#{jit}-call-threshold=1", fixture("zoo.rb")]
      with_target(*command, env: {"RUBY_THREAD_MACHINE_STACK_SIZE" => (8 << 20).to_s}) { assert_zoo(_1, snapshot(_1)) }
    end
  end

  %w[2.5.7 system 3.2.2 4.0.6].each do |build|
    define_method(:"test_memory_that_lies_on_#{build}") do
      with_fixture(build, "zoo.rb") do |target|
        survived = dump(target, "faulty=60")
        assert_operator survived["listed"], :>, 5
        assert_operator survived["faults"], :>, 1000
      end
    end
  end

  def test_stripped_static_build
    capture!("strip", "-o", path("renamed"), other_ruby("static"))
    with_target(path("renamed"), fixture("zoo.rb")) { assert_zoo(_1, snapshot(_1)) }
  end

  def test_patch_release_that_the_table_has_never_seen
    with_target(static_ruby_calling_itself { _1.sub(/\d\z/, "9") }, fixture("zoo.rb")) { assert_zoo(_1, snapshot(_1)) }
  end

  def test_newer_minor_version_by_its_debug_information
    with_target(static_ruby_calling_itself { _1.sub(/\A\d/, "9") }, fixture("zoo.rb")) { assert_zoo(_1, snapshot(_1)) }
  end

  def test_newer_minor_version_without_debug_information
    real = nil
    ruby = static_ruby_calling_itself { (real = _1).sub(/\A\d/, "9") }
    capture!("strip", ruby)
    with_target(ruby, fixture("zoo.rb")) do |target|
      refusal = rbsight("snapshot", "-p", target.pid.to_s)
      assert_equal [1, ""], [refusal.status.exitstatus, refusal.out]
      assert_match(/Ruby 9\.\S+ is unknown.*--force-version/m, refusal.err)
      assert_zoo(target, snapshot(target, "--force-version", real))
    end
  end

  # Neighbouring versions may agree on all that is read. Then the frames are right.
  VERSIONS.each do |version|
    define_method(:"test_a_wrong_layout_never_gives_wrong_frames_on_#{version}") do
      with_fixture(version, "zoo.rb") do |target|
        right = dump(target)
        (%w[2.5 2.6 2.7 3.0 3.1 3.2 3.3 3.4 4.0 4.1] - [version[0, 3]]).each do |forced|
          result = run_dump(target, "force=#{forced}")
          next assert_match(/are not laid out as in Ruby #{forced}/, result.err) unless result.status.success?

          assert right["threads"].drop(1) == JSON.parse(result.out)["threads"].drop(1), "wrong frames as #{forced}"
        end
      end
    end
  end

  def test_a_deep_stack_keeps_its_root_and_its_leaf
    with_fixture("system", "zoo.rb") do |target|
      names = threads_by_name(dump(target, "depth=8"))["deep"]["frames"].map { _1["function"] }
      descend = "Zoo::Animal#descend"
      assert_equal ["Kernel#sleep", "Object#park", descend, descend, descend, "(frames omitted)", descend, "block in <main>"], names
    end
  end

  private

  # Unlike the reader's dump, the command goes on from a fiber into its resumer.
  def snapshot(target, *options)
    JSON.parse(rbsight!("snapshot", "-p", target.pid.to_s, "-f", "json", *options).out).merge(with_resumers: true)
  end

  # A copy whose ruby_version is what the block makes of the real one.
  def static_ruby_calling_itself
    ruby = other_ruby("static")
    real = capture!(ruby, "-e", "print RUBY_VERSION").out
    write_file("ruby", File.binread(ruby).gsub("#{real}\0", "#{yield real}\0")).tap { File.chmod(0o755, _1) }
  end

  def assert_zoo(target, report)
    threads = threads_by_name(report)
    qualifies = target.facts["backtraces"].fetch("included").assoc("Object#park")
    assert_operator target.facts["backtraces"].fetch("deep").size, :>, 5000
    target.facts["backtraces"].each do |name, truth|
      truth += target.facts["resumers"].fetch(name) if report[:with_resumers]
      frames = threads.fetch(name)["frames"].map { _1.values_at("function", "file", "line") }
      assert_equal fold_handlers(truth), as_ruby_prints(frames, qualifies, truth), name
    end
    QUALIFIED.each do |name, expected|
      assert_equal ["Kernel#sleep", "Object#park", *expected], threads[name]["frames"].first(expected.size + 2).map { _1["function"] }
    end
  end

  # Before 3.4, a handler is a frame of its own, on top of its method's, and counts in the labels of its blocks.
  def fold_handlers(frames)
    frames.slice_when { |(label), _| !label.match?(/\A(rescue|ensure) in /) }.map do |group|
      [group.last.first.gsub(/(rescue|ensure) in /, ""), *group.first.drop(1)]
    end
  end

  # Ruby gives a C method its caller's place, and from 3.4 on does the same for its own methods written in Ruby.
  def as_ruby_prints(frames, qualifies, truth)
    shows_internal = truth.any? { |_, file| file.start_with?("<internal:") }
    place = nil
    frames.reverse.map do |name, file, line|
      borrows_place = file.to_s.empty? || (file.start_with?("<internal:") && !shows_internal)
      place = [file, line] unless borrows_place
      [qualifies ? name : name.sub(/[A-Z][\w:]*[#.]/, ""), *place]
    end.reverse
  end
end
