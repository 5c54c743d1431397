# frozen_string_literal: true

require "socket"
require "etc"
require_relative "bpf_helper"

class AgentTest < BpfTest
  CONTAINER = "0123456789abcdef" * 4

  # Each thread runs only methods with its own name in them, and prints the backtrace that samples must have.
  CREW = <<~'RUBY'
    TAG = ENV.fetch("TAG").freeze
    module Crew; end
    %w[red green blue].each do |color|
      Crew.module_eval <<~CODE, "#{color}.rb", 1
        def self.#{TAG}_#{color}; loop { #{TAG}_#{color}_work; sleep 0.02 }; end
        def self.#{TAG}_#{color}_work; [1].each { burn(0.005) }; end
      CODE
    end
    %w[red green].each { |color| named(color) { Crew.send("#{TAG}_#{color}") } }
    if ENV["RACTOR"]
      Ractor.new(name: "other") { Thread.current.name = "blue"; Crew.send("#{TAG}_blue") }
    else
      named("blue") { Crew.send("#{TAG}_blue") }
    end
    ready
    sleep
  RUBY

  def setup = bpf!

  def titles(recording) = report_json(recording)["processes"].map { _1["title"] }

  def test_five_rubies_at_once
    builds = {
      old: [other_ruby("2.7.2"), {}, in_cgroup],
      system: [RUBY, {}, in_cgroup],
      jit: [other_ruby("3.4.8"), {"RUBY_YJIT_ENABLE" => "1", "RACTOR" => "1"}, in_cgroup],
      boxed: [other_ruby("4.0.6"), {"RACTOR" => "1"}, in_cgroup("docker-#{CONTAINER}.scope") + in_namespaces],
      static: [other_ruby("static"), {"RACTOR" => "1"}, in_cgroup]
    }
    launch = ->(tag) { builds[tag].then { |ruby, env, prefix| start_ruby(CREW, ruby:, env: env.merge("TAG" => tag.to_s), prefix:) } }
    %i[old jit].each(&launch)
    outsider = start_ruby(PARKED)
    agent = start_agent("--period", "1", "-r", "499")
    %i[system boxed static].each(&launch)
    wait_for_frames(*builds.keys.product(%w[red green blue]).map { |tag, color| "#{tag}_#{color}_work" })
    recording = stop_agent(agent)
    report = report_json(recording)

    assert_equal builds.size, report["processes"].size
    refute_includes report["processes"].map { _1["pid"] }, outsider.pid
    assert_equal [CONTAINER], report["processes"].filter_map { _1["container"] }
    assert_equal builds.keys.map(&:to_s).sort, report["processes"].map { assert_crew(recording, _1["pid"]) }.sort
  end

  def test_it_follows_forks_and_execs_of_a_pid
    write_file("second.rb", "#{PRELUDE}def after_exec; loop { burn(0.01); sleep 0.01 }; end; after_exec")
    target = start_ruby(<<~RUBY)
      def before_agent; sleep; end
      def after_fork; sleep; end
      fork { before_agent }
      ready
      $stdin.gets
      fork { after_fork }
      exec "sh", "-c", "sleep 0.1; exec #{RUBY} --disable-gems second.rb --password=secret"
    RUBY
    start_ruby(PARKED)
    agent = start_agent("--period", "0.5", scope: ["--pid", target.pid.to_s])
    target.input.puts
    wait_for_frames("before_agent", "after_fork", "after_exec")
    Process.kill("KILL", -target.pid)

    assert_predicate finish(agent).status, :success?
    assert_equal 3, report_json(joined)["processes"].map { _1["pid"] }.uniq.size
    assert_match(/second\.rb/, titles(joined).join)
    refute_includes File.binread(joined), "secret"
  end

  def test_inside_a_pid_namespace_it_sees_only_that
    start_ruby(PARKED)
    agent = start_agent("--period", "0.5", scope: [], prefix: [*in_namespaces, "sh", "-c", '"$0" --disable-gems "$1" >/dev/null & shift; exec "$@"', RUBY, script(BUSY)])
    wait_for_frames("Object#work")
    Process.kill("KILL", agent.pid)

    assert_equal [2], report_json(joined)["processes"].map { _1["pid"] }
  end

  def test_each_period_stands_alone_and_the_directory_is_bounded
    start_ruby(PARKED, prefix: in_cgroup)
    write_file("spool/mine.txt", "kept")
    agent = start_agent("--period", "0.1", "--max-size", "16KB")
    first = wait_until("a recording") { recordings.find { File.size?(_1) } }
    wait_until("its removal") { !File.exist?(first) }
    stop_agent(agent)

    assert_operator recordings.sum { File.size(_1) }, :<=, 16 * 1024
    assert_operator recordings.size, :>, 1
    recordings.each { assert_operator total_under(collapsed(_1, "--metric", "wall"), "Shop#wait_for_customers"), :>, 0 }
    assert_equal "kept", File.read(path("spool/mine.txt"))
  end

  def test_a_period_larger_than_the_bound_is_reported_once
    agent = start_agent("--period", "0.1", "--max-size", "1KB", scope: ["--pid", start_ruby(PARKED).pid.to_s])

    assert_match(/one period took \d+ KB, more than --max-size/, read_line(agent))
    assert_match(/Raise --max-size or shorten --period/, read_line(agent))
    seen = []
    wait_until("later periods") { (seen |= [File.mtime(path("spool"))]).size > 4 }
    Process.kill("TERM", agent.pid)

    refute_match(/--max-size/, finish(agent).err)
    assert_empty recordings
  end

  def test_a_period_begins_where_the_one_before_ended
    start_ruby(PARKED, prefix: in_cgroup)
    agent = start_agent("--period", "0.2")
    wait_until("four periods") { recordings.count { File.size?(_1) } >= 4 }
    whole = report_json(stop_agent(agent))["seconds"]

    assert_in_epsilon whole, recordings.sum { report_json(_1)["seconds"] }, 0.05
  end

  def test_it_outlives_a_full_disk
    start_ruby(BUSY, prefix: in_cgroup)
    agent = start_agent("--period", "0.2", prefix: [installed!("prlimit"), "--fsize=0:unlimited"])

    assert_match(/samples are lost until/, read_line(agent))
    capture!("prlimit", "--pid", agent.pid.to_s, "--fsize=unlimited")
    wait_for_frames("Object#work")
    stop_agent(agent)
  end

  def test_push
    skip "rbsight was built without libcurl" unless rbsight("push", "--help").status.success?
    start_ruby(BUSY, prefix: in_cgroup)
    TCPServer.open("127.0.0.1", 0) do |server|
      start_agent("--period", "0.5", "--push", "pyroscope=http://127.0.0.1:#{server.addr[1]}")
      flunk "nothing was pushed" unless server.wait_readable(60)

      assert_match(%r{\APOST /}, server.accept.then { |client| client.gets.tap { client.close } })
    end
  end

  def test_a_program_that_is_uploading_counts_once
    skip "rbsight was built without libcurl" unless rbsight("push", "--help").status.success?
    agent = start_agent
    TCPServer.open("127.0.0.1", 0) do |server|
      program = capture!(*in_cgroup, RUBY, "-I#{ROOT}/lib", "-rrbsight", "-e", <<~RUBY, env: {"no_proxy" => "*"})
        continuous = Rbsight.continuous(push: "otlp=http://127.0.0.1:#{server.addr[1]}")
        sleep 0.1
        continuous.stop
        print Process.pid
      RUBY
      assert_equal [Integer(program.out)], report_json(stop_agent(agent))["processes"].map { _1["pid"] }
    end
  end

  def test_before_linux_6_1_the_room_for_waits_is_set_aside
    start_ruby(PARKED, prefix: in_cgroup)
    agents = [[], [installed!("setarch"), "--uname-2.6"]].map do |prefix|
      agent = start_agent("--period", "0.3", prefix:)
      flags = Dir["/proc/#{agent.pid}/fdinfo/*"].filter_map { File.read(_1)[/^map_flags:\s*(\S+)/, 1]&.hex if File.exist?(_1) }
      wait_for_frames("Shop#wait_for_customers")
      stop_agent(agent)
      FileUtils.rm_f(recordings)
      flags.count(&:odd?) # BPF_F_NO_PREALLOC
    end

    assert_equal [((Etc.uname[:release].split(".").first(2).map(&:to_i) <=> [6, 1]) >= 0) ? 1 : 0, 0], agents
  end

  def test_the_units_capabilities_are_enough_and_all_needed
    root!
    wanted = File.read(example("rbsight-agent.service"))[/^AmbientCapabilities=(.*)/, 1].downcase.split.map { _1.delete_prefix("cap_") }
    start_ruby(BUSY, prefix: in_cgroup)
    with = ->(names) { names.map { "+#{_1}" }.join(",").then { [*unprivileged, "--inh-caps=#{_1}", "--ambient-caps=#{_1}"] } }
    agent = start_agent("--period", "0.3", prefix: with[wanted], program: public_rbsight)
    wait_for_frames("Object#work")
    stop_agent(agent)

    # It stands in for the other two, and only some kernels demand it.
    wanted -= ["sys_admin"]
    result = capture(*with[wanted], public_rbsight, "agent", "--cgroup", cgroup, "-o", "spool", "-d", "0.1")
    assert_fails(/without CAP_SYS_ADMIN, since kernel.perf_event_paranoid is [3-9]/, result) unless result.status.success?
    spare = result.status.success? ? [] : ["sys_admin"]
    %w[bpf perfmon].each do |name|
      result = capture(*with[wanted - [name]], public_rbsight, "agent", "--cgroup", cgroup, "-d", "0.1")

      assert_fails(/without CAP_#{name.upcase}\n.*`rbsight record` without/, result)
    end
    assert_match(/is not recorded: no permission/, read_line(start_agent(prefix: with[wanted + spare - ["sys_ptrace"]], program: public_rbsight)))
  end

  def test_nothing_stays_in_the_kernel_after_sigkill
    target = start_ruby(BUSY, prefix: in_cgroup)
    agent = start_agent
    held = Dir["/proc/#{agent.pid}/fdinfo/*"].flat_map { File.read(_1).scan(/^(prog|map|link)_id:\s*(\d+)/) rescue [] }.uniq # standard:disable Style/RescueModifier
    living = -> { capture!(bpf_objects, *held.flatten).out.lines }

    assert_equal %w[link map prog], held.map(&:first).uniq.sort
    assert_equal held.size, living.call.size
    Process.kill("KILL", agent.pid)
    wait_until("the kernel to drop them") { living.call.empty? }

    assert_predicate target.waiter, :alive?
  end

  # Ticks land in a process's exit, and in threads that inherit a native thread from one whose wait was never sent.
  def test_ended_processes_leave_nothing_in_its_maps
    [[], ["--on-cpu"]].each do |options|
      agent = start_agent("-r", "2000", *options)
      tables = Dir["/proc/#{agent.pid}/fdinfo/*"].filter_map { File.read(_1)[/^map_type:\s*1$.*^map_id:\s*(\d+)/m, 1] rescue nil } # standard:disable Style/RescueModifier
      filled = -> { capture!(bpf_objects, "filled", *tables).out.split }
      target = start_ruby(<<~RUBY, prefix: in_cgroup)
        ballast = "x" * 50_000_000
        ready
        $stdin.gets
        Array.new(200) { [Thread.new { sleep 0.00001 }.join, Thread.new { burn(0.001) }.join] }
        exit!
      RUBY
      wait_until("the process to be sampled") { filled.call.any? }
      target.input.puts
      finish(target)
      wait_until("empty maps with #{options}", timeout: 20) { filled.call.empty? }
      stop_agent(agent)
    end
  end

  def test_errors_name_their_cause
    scope = ["--pid", start_ruby(PARKED).pid.to_s]

    assert_fails(/cannot open the cgroup .*missing/, rbsight("agent", "--cgroup", path("missing")))
    assert_fails(/not a cgroup of version 2/, rbsight("agent", "--cgroup", dir), status: 2)
    assert_fails(/no such process: 2147483647/, rbsight("agent", "--pid", "2147483647"))
    assert_fails(/--max-size takes/, rbsight("agent", *scope, "--max-size", "lots"), status: 2)
    assert_fails(/file.*: Not a directory/, rbsight("agent", *scope, "-o", "#{write_file("file", "")}/spool"))
  end

  def test_the_gem_reads_the_same_sizes
    {"100MB" => true, "1.5 gb" => true, "64K" => true, "70000B" => true, "70000" => true, "MB" => false, "-1MB" => false, "1TB" => false}.each do |size, valid|
      in_gem = capture(RUBY, "-I", File.join(ROOT, "lib"), "-rrbsight/options", "-rrbsight/settings", "-e",
        "Rbsight::Settings.new({size: ARGV[0]}, {size: nil}).size(:size)", "--", size)
      assert_equal valid, in_gem.status.success?, size
      assert_match valid ? /not a cgroup/ : /--max-size takes/, rbsight("agent", "--cgroup", dir, "--max-size", size).err
    end
  end

  def test_a_kernel_without_btf
    hide = [*in_namespaces, "sh", "-c", 'mount -t tmpfs none /sys/kernel/btf && exec "$@"', "sh"]
    skip "this kernel's types are also in /boot" if Dir["/{boot,lib/modules/*,usr/lib/debug/boot}/vmlinux*"].any?

    assert_fails(/BTF is missing.*\n.*`rbsight record` without/, capture(*hide, RBSIGHT, "agent", "-d", "0.1"))
  end

  private

  def bpf_objects
    @bpf_objects ||= "build/test/programs/bpf_objects".tap { capture!("make", "-s", "-C", ROOT, _1) }.then { File.join(ROOT, _1) }
  end

  # Returns the process's tag.
  def assert_crew(recording, pid)
    tags = %w[red green blue].flat_map do |color|
      stacks = collapsed(recording, "--pid", pid.to_s, "--thread", color, "--metric", "wall", "--lines").keys
      tag = stacks.join(";")[/Crew\.([a-z]+)_/, 1]
      method = "Crew.#{tag}_#{color}"
      expected = ["#{method} (#{color}.rb:1)", "Kernel#loop", "block in #{method} (#{color}.rb:1)",
        "#{method}_work (#{color}.rb:2)", "Array#each", "block in #{method}_work (#{color}.rb:2)", "Object#burn"]

      assert_empty stacks.flatten.grep(/Crew\./).grep_v(/#{method}/)
      stacks.select { _1.any?(/Object#burn/) }.tap { refute_empty _1 }.each do |frames|
        assert_equal expected, frames.drop_while { !_1.start_with?("Crew") }.first(7).map { _1.match?(/Crew/) ? _1 : _1[/\S+/] }
      end
      tag
    end
    tags.uniq.join
  end
end
