# frozen_string_literal: true

require "set"
require_relative "native_helper"

class FramesTest < NativeTest
  CHAIN_PROGRAM = <<~RUBY
    class Chain
      def outer(seconds) = Fixture.around { middle(seconds) }
      def middle(seconds) = Fixture.relay(self, :inner, seconds)
      def inner(seconds) = Fixture.relay(Fixture, :spin, seconds)
    end
    100.times { Chain.new.outer(0) }
    $stdout.puts $$
    $stdout.flush
    Chain.new.outer(Float(ARGV[0]))
  RUBY
  CHAIN = ["<main>", "Chain#outer", "Fixture.around", "fixture_around", "call_block", "block in Chain#outer",
    "Chain#middle", "Fixture.relay", "fixture_relay", "Chain#inner", "Fixture.relay", "fixture_relay",
    "Fixture.spin", "fixture_spin", "burn"].freeze
  WAYS_IN = %w[run record].freeze
  AWAIT_RECORDER = File.join(FIXTURE, "await_recorder.rb")

  def profile(way, *command, native: "--native", env: {})
    env = env.merge("RUBYOPT" => "-r#{AWAIT_RECORDER}") if way == "record" && native
    rbsight!(way, "-q", "-r", "500", "-o", "out.rbsight", *native, "--", *command, env:)
    collapsed("out.rbsight")
  end

  def chain(ruby = RUBY, *flags) = [*with_fixture(ruby), *flags, write_file("chain.rb", CHAIN_PROGRAM)]

  # A stripped VM has frames that nothing can name, and so tell to be dispatch.
  def named(frames) = frames.grep_v(/\Alibruby.*\+0x\h+\z/)

  def assert_chain(frames)
    assert_equal "_start", frames.first
    assert_equal CHAIN, named(frames).drop_while { _1 != "<main>" }.first(CHAIN.size)
  end

  WAYS_IN.each do |way|
    define_method(:"test_a_chain_comes_out_in_order_by_#{way}") do
      stacks = profile(way, *chain, "0.2")
      assert_chain heaviest(stacks, under: "Chain#outer")
      assert_operator share(stacks, under: "burn") { in_order?(_1, ["_start", *CHAIN]) }, :==, 1
    end

    [%w[3.2.2], %w[3.3.6 --yjit --yjit-call-threshold=1], %w[3.4.8 --yjit --yjit-call-threshold=1],
      %w[4.0.6 --yjit --yjit-call-threshold=1], %w[4.0.6 --zjit --zjit-call-threshold=2]].each do |version, *flags|
      define_method(:"test_a_chain_on_#{version}#{flags.first}_by_#{way}") do
        assert_chain heaviest(profile(way, *chain(other_ruby(version), *flags), "0.15"), under: "Chain#outer")
      end
    end

    define_method(:"test_zlib_without_the_gvl_by_#{way}") do
      with_fixture
      profile(way, RUBY, example("native_nogvl.rb"), env: {"DURATION" => "0.6"})
      stacks = collapsed("out.rbsight", "--state", "native", "--thread", "archiver")
      assert_in_order ["Archiver#compress", "Zlib.deflate", "deflate", /\Alibz|longest_match|deflate_slow/], heaviest(stacks)
      libraries = report_json("out.rbsight", "--thread", "archiver")["libraries"]
      assert_match(/\Alibz\.so/, libraries.first["name"])
    end

    define_method(:"test_gc_fibers_and_threads_reach_their_roots_by_#{way}") do
      stacks = profile(way, *with_fixture(other_ruby("3.4.8")), "-e", <<~RUBY, env: {"RUBY_MN_THREADS" => "1"})
        def in_fiber = Fixture.spin(0.1)
        def in_thread = Fixture.spin_without_gvl(0.1)
        def collect = 20.times { GC.start }
        KEPT = Array.new(200_000) { [_1] }
        Fiber.new { in_fiber }.resume
        Thread.new { in_thread }.join
        collect
      RUBY
      {"Object#in_fiber" => ["Fixture.spin", "burn"], "Object#in_thread" => ["Fixture.spin_without_gvl", "burn"],
       "Object#collect" => ["GC.start", /gc_/]}.each do |method, above|
        assert_operator share(stacks, under: method) { in_order?(_1, [method, *above]) && !_1.include?(GAP) }, :>, 0.8, method
      end
    end

    define_method(:"test_a_smashed_stack_is_cut_visibly_by_#{way}") do
      stacks = profile(way, *with_fixture, "-e", "def work = Fixture.spin_smashed(0.15); work")
      assert_equal ["<main>", "Object#work", "Fixture.spin_smashed", GAP, "burn_on_smashed_stack", "burn"],
        heaviest(stacks, under: "Object#work").first(6)
    end
  end

  # Two sessions at once see the same samples, one with native frames and one without.
  def test_rdoc_under_yjit_reaches_its_root_and_keeps_its_ruby_frames
    capture!(*with_fixture(other_ruby("3.4.8")), "--yjit", "-rrbsight", "-rrdoc/rdoc", "-e", <<~RUBY)
      sources = %w[optparse.rb fileutils.rb pp.rb].map { File.join(RbConfig::CONFIG["rubylibdir"], _1) }
      Rbsight.profile(out: "plain.rbsight") do
        Rbsight.profile(out: "mixed.rbsight", native: true) { RDoc::RDoc.new.document(["-q", "-o", "doc", *sources]) }
      end
    RUBY
    plain, mixed = %w[plain mixed].map { |name| collapsed("#{name}.rbsight").select { |frames, _| frames.include?("RDoc::RDoc#document") } }
    assert_operator share(mixed) { _1.first == "_start" && !_1.include?(GAP) }, :>=, 0.99
    ruby_names = plain.keys.flatten.to_set
    assert_equal plain.keys.sort, mixed.keys.map { |frames| frames.select { ruby_names.include?(_1) } }.uniq.sort
    pairs = mixed.keys.flat_map { _1.each_cons(2).to_a }
    callers = pairs.filter_map { |under, above| under if above == "rb_class_new_instance_pass_kw" }.uniq
    assert_equal ["Class#new"], callers.grep_v(/\.new\z/)
  end

  def with_spinning_chain
    IO.popen(CLEAN_ENV, [*chain, "600"]) do |io|
      pid = Integer(io.gets)
      yield pid
    ensure
      Process.kill("KILL", io.pid)
    end
  end

  def snapshot_frames(*target)
    threads = JSON.parse(rbsight!("snapshot", *target, "--native", "-f", "json").out)["threads"]
    threads.find { _1["name"] == "main" }["frames"].reverse
  end

  def test_a_chain_in_a_snapshot_and_in_a_core
    with_spinning_chain do |pid|
      frames = wait_until("the spin") { snapshot_frames("-p", pid.to_s).then { |all| all if all.last["function"] == "stir" } }
      assert_chain frames.map { _1["function"] }
      assert_includes [0, 1], fixture_line("the hot line") - frames.last["line"]
      skip "gcore is not installed" unless installed?("gcore")
      capture!("gcore", "-o", "core", pid.to_s)
      assert_chain snapshot_frames("--core", "core.#{pid}").map { _1["function"] }
    end
  end

  def test_a_core_has_the_frames_of_a_stack_that_overflowed
    skip "gdb is not installed" unless installed?("gdb")
    capture!("gdb", "-batch", "-readnever", "-ex", "run", "-ex", "gcore core", "--args", *with_fixture,
      "-e", "Fixture.overflow", rlimit_stack: 512 << 10)
    assert_in_order ["_start", "<main>", "Fixture.overflow", "recurse", "recurse"],
      snapshot_frames("--core", "core").map { _1["function"] }
  end

  def test_a_chain_on_a_ruby_that_was_deleted
    library = File.read("/proc/self/maps")[%r{/\S*/libruby\S*}] or skip "this Ruby has no shared library"
    copy = path(capture!("readelf", "-d", library).out[/soname: \[(.*)\]/, 1])
    FileUtils.cp(library, copy)
    # With privileges the deleted file can still be opened.
    unprivileged = Process.uid.zero? ? %w[setpriv --bounding-set=-all] : []
    capture!(*unprivileged, *with_fixture, "-rrbsight", "-e", <<~RUBY, env: {"LD_PRELOAD" => copy})
      File.delete(#{copy.dump})
      Rbsight.profile(out: "out.rbsight", native: true) { Fixture.around { Fixture.spin(0.1) } }
    RUBY
    frames = heaviest(collapsed("out.rbsight"), under: "burn")
    assert_in_order ["_start", "ruby_run_node", "<main>", "Fixture.around", "call_block", /\Ablock/, "Fixture.spin"], frames
    refute_includes frames, GAP
  end

  def test_a_blocked_thread_is_unwound_without_being_stopped
    IO.popen(CLEAN_ENV, [*with_fixture, "-e", "def rest = Fixture.around { sleep }; rest"]) do |io|
      frames = wait_until("the sleep") do
        next unless rbsight("snapshot", "-p", io.pid.to_s).out.include?("Kernel#sleep")

        snapshot_frames("-p", io.pid.to_s).map { _1["function"] }
      end
      assert_in_order ["_start", "Object#rest", "call_block", "block in Object#rest", "Kernel#sleep", /poll|wait/], frames
    ensure
      Process.kill("KILL", io.pid)
    end
  end

  def test_dispatch_frames_are_there_when_asked_for
    stacks = profile("run", *chain(other_ruby("3.4.8"), "--yjit", "--yjit-call-threshold=1"), "0.15", native: "--native=all")
    frames = heaviest(stacks, under: "Chain#outer")
    assert_in_order ["call_block", "rb_vm_exec", "(generated code)", "block in Chain#outer", "Chain#middle"], frames
    assert_in_order CHAIN, frames
  end

  def test_c_methods_carry_their_library_without_native_frames
    gem = path("gems/spinner-1.2.0/lib/fixture.so")
    FileUtils.mkdir_p(File.dirname(gem))
    FileUtils.cp(with_fixture.last, gem)
    WAYS_IN.each do |way|
      profile(way, RUBY, "--disable-gems", "-r", gem, "-e", "Fixture.spin(0.3)", native: nil)
      assert_equal %w[spinner gem], report_json("out.rbsight")["libraries"].first.values_at("name", "kind")
      assert_match(/^By gem or library: spinner \d+%/, rbsight!("report", "out.rbsight").out)
    end
  end

  # Loads each library in turn, under a method of its own, and gives the heaviest stack above each dlopen.
  def plugin_stacks(way, plugins)
    calls = plugins.each_with_index.map { |(file, entry), i| "def use#{i} = Fixture.plugin(#{file.dump}, #{entry.dump}, 0.25); use#{i}" }
    stacks = profile(way, *with_fixture, "-e", calls.join("\n"))
    Array.new(plugins.size) { |i| heaviest(stacks, under: "Object#use#{i}") }
  end

  def damage(library, section)
    offset, size = capture!("readelf", "-SW", library).out.match(/ #{Regexp.escape(section)} +\w+ +\h+ (\h+) (\h+)/).captures.map(&:hex)
    File.binwrite(library, Random.new(1).bytes(size), offset)
  end

  def test_libraries_loaded_late_whole_split_stripped_and_damaged
    whole = build_plugin("whole.so")
    capture!("objcopy", "--only-keep-debug", "--compress-debug-sections", whole, "split.debug")
    capture!("objcopy", "--strip-all", "--add-gnu-debuglink=split.debug", whole, "split.so")
    capture!("objcopy", "--strip-all", whole, "stripped.so")
    FileUtils.cp(whole, path("damaged.so"))
    %w[.eh_frame .symtab .debug_info .debug_line].each { damage(path("damaged.so"), _1) }
    start = capture!("nm", whole).out[/^0*(\h+) . _ZN3geo4Grid4fillEi$/, 1]

    # Each runs by itself, since one library in another's place is noticed only when samples are named.
    stack = ->(name) { plugin_stacks("run", [[path(name), "plugin_work"]]).first }
    assert_equal ["call_plugin", "plugin_work", "geo::Grid::fill(int)"], stack["whole.so"].last(3)
    assert_equal ["call_plugin", "plugin_work", "geo::Grid::fill(int)"], stack["split.so"].last(3)
    assert_equal ["call_plugin", "plugin_work", "stripped.so+0x#{start}"], stack["stripped.so"].last(3)
    assert_match(/ stripped\.so\+0x#{start}$/, rbsight!("report", "out.rbsight", "-f", "summary-by-line").out)
    assert_in_order ["Object#use0", "Fixture.plugin", GAP, /\Adamaged\.so\+0x/], stack["damaged.so"]
  end

  # A plugin that spins in the inlined function `name`, which dwz has moved to shared.debug.
  def build_with_dwz(name, link)
    write_file("dwz.c", <<~C)
      #include <time.h>
      __attribute__((always_inline)) static inline void #{name}(void) { for (volatile int i = 0; i < 100000; i++); }
      void plugin_work(double seconds) { for (clock_t end = clock() + seconds * 1e6; clock() < end;) #{name}(); }
    C
    capture!("cc", "-O2", "-g", "-shared", "-fPIC", "-o", "dwz.so", "dwz.c")
    FileUtils.cp(path("dwz.so"), path("twin.so"))
    capture!("dwz", "-m", "shared.debug", "-M", link, "dwz.so", "twin.so")
  end

  def test_a_shared_debug_file_is_used_only_if_it_matches_and_is_not_kept
    skip "dwz is not installed" unless installed?("dwz")
    leaf = lambda do
      heaviest(profile("run", *with_fixture, "-rrbsight", "-e", <<~RUBY), under: "plugin_work").last
        Rbsight.profile(native: true) { Fixture.plugin("./dwz.so", "plugin_work", 0.2) }
        abort "it is still open" if Dir["/proc/self/fd/*"].any? { File.identical?(_1, "shared.debug") }
      RUBY
    end
    build_with_dwz("old_name", "shared.debug")
    assert_equal "old_name", leaf.call
    File.rename(path("shared.debug"), path("stale.debug"))
    build_with_dwz("new_name", path("shared.debug"))
    File.rename(path("stale.debug"), path("shared.debug"))
    assert_equal "plugin_work", leaf.call
  end

  def test_a_library_in_the_place_of_an_unloaded_one_has_its_own_names
    plugins = %w[first second].map { [build_plugin("#{_1}.so", entry: "#{_1}_work"), "#{_1}_work"] }
    WAYS_IN.each do |way|
      assert_equal %w[first_work second_work], plugin_stacks(way, plugins).map { _1[_1.index("call_plugin") + 1] }
    end
  end

  def test_what_runs_while_record_reads_symbols_is_charged_to_no_other_stack
    File.open(path("zeros"), "w") { _1.truncate(100 << 20) }
    capture!("objcopy", "--add-section", ".debug_macinfo=zeros", build_plugin("slow.so"))
    capture!("objcopy", "--compress-debug-sections", "slow.so")
    stacks = profile("record", *with_fixture, "-e", <<~RUBY, native: %w[--native -s])
      def during = Fixture.plugin("./slow.so", "plugin_work", 0.05)
      def meanwhile = Fixture.spin(0.05)
      def after = Fixture.spin(0.8)
      from_child, to_parent = IO.pipe
      child = fork { load #{AWAIT_RECORDER.dump}; to_parent.close; meanwhile; after }
      to_parent.close
      from_child.read
      during
      after
      Process.wait(child)
    RUBY
    assert_operator total_under(stacks, "(unsampled)"), :>, 50_000
    report_json("out.rbsight")["processes"].each do |process|
      assert_operator total_under(collapsed("out.rbsight", "--pid", process["pid"].to_s), "Object#after"), :<, 830_000
    end
  end

  def test_children_forked_while_symbols_are_first_read_have_native_frames
    stacks = profile("run", *with_fixture(other_ruby("3.4.8")), "-e", <<~RUBY)
      3.times do |i|
        Fixture.spin(0.06)
        fork { eval("def child\#{i} = Fixture.spin(0.1); child\#{i}") }
      end
      Process.waitall
    RUBY
    3.times { |i| assert_operator share(stacks, under: "Object#child#{i}") { _1.include?("burn") }, :>, 0.5 }
  end

  def test_a_soak_with_dlopen_malloc_threads_and_compaction
    plugins = %w[first second].map { build_plugin("#{_1}.so") }
    [RUBY, other_ruby("3.4.8")].each do |ruby|
      result = rbsight!("run", "-q", "--native", "-r", "10000", "-o", "out.rbsight", "--",
        *with_fixture(ruby), File.join(FIXTURE, "soak.rb"), ENV.fetch("SOAK_SECONDS", "1.5"), *plugins, timeout: 1800)
      assert_equal "done\n", result.out
      assert_operator total_under(collapsed("out.rbsight"), "call_plugin"), :>, 0
    end
  end
end
