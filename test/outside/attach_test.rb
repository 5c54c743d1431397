# frozen_string_literal: true

require_relative "outside_helper"

# Odd builds, odd places, and each reason why a process cannot be read.
class AttachTest < OutsideTest
  def start_as_version(version)
    ruby = other_ruby("3.4.8")
    library, env = copy_libruby(ruby)
    File.binwrite(library, File.binread(library).gsub("3.4.8\0", "#{version}\0").gsub("ruby 3.4.8", "ruby #{version}"))
    start_ruby(PARKED, ruby:, env:)
  end

  def in_namespaces(*kinds)
    command = [installed!("unshare"), *(["--map-root-user"] unless Process.euid.zero?), *kinds]
    capture(*command, "true").status.success? ? command : skip("namespaces are forbidden here")
  end

  def child_of(pid) = Integer(Dir["/proc/[0-9]*/status"].find { |file| status_of(file)[/^PPid:\s*(\d+)/, 1].to_i == pid }[/\d+/])

  def status_of(file)
    File.read(file)
  rescue SystemCallError
    ""
  end

  def test_an_unseen_patch_release_just_works
    report = snapshot(start_as_version("3.4.0").pid)

    assert_equal "3.4.0", report["ruby"]
    assert_clerk report
  end

  def test_an_unseen_minor_version_is_refused_until_forced
    pid = start_as_version("7.7.7").pid.to_s

    %w[snapshot record top].each { assert_fails(/7\.7.*--force-version/m, rbsight(_1, "-p", pid)) }
    assert_clerk snapshot(pid, "--force-version", "3.4.8")
    assert_equal 1, rbsight("snapshot", "-p", pid, "--force-version", "2.6.6").status.exitstatus
    assert_empty Dir[path("*.rbsight")]
  end

  def test_a_launched_command_says_why_its_ruby_is_refused
    start_as_version("7.7.7")
    result = rbsight("record", "--", "env", "LD_PRELOAD=#{Dir[path("libruby*")].first}", other_ruby("3.4.8"), "-e", "sleep 1")

    assert_fails(/7\.7.*--force-version.*nothing was recorded/m, result)
  end

  def test_a_stripped_and_renamed_ruby
    ruby = other_ruby("4.0.6")
    library, = copy_libruby(ruby)
    capture!(installed!("strip"), "-o", "engine.bin", library)
    File.symlink(ruby, path("server"))

    assert_clerk snapshot(start_ruby("$0 = 'app'; #{PARKED}", ruby: path("server"), env: {"LD_PRELOAD" => path("engine.bin")}).pid)
  end

  def test_shims_that_exec_or_fork_and_a_ruby_that_execs
    second = script("def second; burn(0.4); end; second", "second.rb")
    first = script("def first; burn(0.4); end; first; exec #{RUBY.dump}, '--disable-gems', #{second.dump}", "first.rb")
    ["exec env", "env"].each do |way|
      stacks = collapsed(record_command("sh", "-c", "sleep 0.1; #{way} \"$@\"; true", "sh", RUBY, "--disable-gems", first))

      %w[Object#first Object#second].each { assert_operator total_under(stacks, _1), :>, 0, "#{way}: #{_1}" }
      assert_equal 1, report_json("out.rbsight")["processes"].size
    end
  end

  def test_a_pid_that_is_still_a_shim
    shim = start("sh", "-c", "sleep 0.2; exec \"$@\"", "sh", RUBY, "--disable-gems", "-e", "sleep")

    assert_equal RUBY_VERSION, snapshot(shim.pid)["ruby"]
  end

  def test_a_library_that_was_replaced_on_disk
    prefix = unprivileged
    library, env = copy_libruby
    target = start_ruby(PARKED, prefix:, env:)
    File.rename(write_file("new", File.binread(RBSIGHT)), library)

    assert_clerk snapshot(target.pid)
    skip "only ancestors may read a process here" if status_of("/proc/sys/kernel/yama/ptrace_scope").to_i > 0
    # Without privileges the deleted file cannot be opened, and only its image in memory is left.
    assert_clerk JSON.parse(capture!(*prefix, public_rbsight, "snapshot", "-p", target.pid.to_s, "-f", "json").out)
  end

  def test_a_container_with_its_own_files_and_pids
    library, = copy_libruby
    Dir.mkdir(path("app"))
    inside = "mount -t tmpfs none app && cp #{library} app/lib.so && LD_PRELOAD=$PWD/app/lib.so exec \"$@\""
    prefix = [*in_namespaces("--mount", "--pid", "--fork", "--mount-proc"), "sh", "-c", inside, "sh"]
    container = start_ruby("named('worker') { sleep 0.05; loop { burn(0.01) } }; #{PARKED}", prefix:)
    write_file("app/lib.so", File.binread(RBSIGHT))
    pid = child_of(container.pid)

    report = snapshot(pid)
    assert_clerk report
    assert_equal pid, thread_named(report, "main")["tid"]
    assert_includes Dir.children("/proc/#{pid}/task"), thread_named(report, "clerk")["tid"].to_s
    assert_operator thread_named(report_json(record(pid, "-d", "0.4", "--pause")), "worker")["cpu_seconds"], :>, 0
    assert_match(/pid 1 in its own namespace/, rbsight("doctor", "-p", pid.to_s).out)
  end

  def test_no_such_process
    %w[snapshot record top doctor].each { assert_fails(/no such process: 2147483647/, rbsight(_1, "-p", "2147483647")) }
  end

  def test_not_a_ruby_but_the_parent_of_one
    shell = start_ruby(PARKED, prefix: ["sh", "-c", '"$@"; true', "sh"])

    assert_fails(/process #{shell.pid} is not a Ruby: sh\b.*-p #{child_of(shell.pid)}/m, rbsight("snapshot", "-p", shell.pid.to_s))
    assert_equal 2, report_json(record(shell.pid, "-s", "-d", "0.3"))["threads"].size
  end

  def test_a_zombie
    parent = start_ruby("child = fork { exit! }; sleep 0.01 until File.read(\"/proc/\#{child}/stat\") =~ / Z /; ready; p child; sleep")

    assert_fails(/process \d+ has exited/, rbsight("snapshot", "-p", read_line(parent)))
  end

  def test_each_missing_permission_is_named_with_its_fix
    root!
    theirs = start_ruby(PARKED, prefix: unprivileged).pid.to_s
    ours = start_ruby(PARKED).pid.to_s

    %w[snapshot record doctor].each do |command|
      assert_fails(/no permission .* belongs to another user \(uid 0\).*sudo/m, capture(*unprivileged, public_rbsight, command, "-p", ours))
    end
    assert_fails(/root lacks CAP_SYS_PTRACE.*--cap-add SYS_PTRACE/m,
      capture("setpriv", "--bounding-set=-sys_ptrace", RBSIGHT, "snapshot", "-p", theirs))
  end

  def test_a_target_that_exits_or_execs_keeps_its_recording
    {"exit!" => /has exited/, "exec 'sleep', '600'" => /has replaced itself by exec: sleep$/}.each do |ending, message|
      FileUtils.rm_f(path("out.rbsight"))
      target = start_ruby("def work; burn(0.2); end; ready; $stdin.gets; work; #{ending}")
      recorder = start_recording(target.pid, "-q", "-d", "600")
      target.input.puts
      result = finish(recorder)

      assert_predicate result.status, :success?
      assert_match message, result.err
      assert_operator total_under(collapsed("out.rbsight"), "Object#work"), :>, 100_000
    end
  end

  def test_doctor_describes_a_readable_process
    assert_match(/Ruby +#{RUBY_VERSION}\n.*readable, with 2 Ruby threads/mo, rbsight("doctor", "-p", start_ruby(PARKED).pid.to_s).out)
  end

  def test_the_static_executable_needs_nothing_around_it
    static = File.join(ROOT, "build/static/rbsight")
    skip "`make static` has not been run" unless File.exist?(static)
    root!
    FileUtils.mkdir_p(path("root/proc"))
    FileUtils.cp(static, path("root"))
    chroot = [*in_namespaces("--mount"), "sh", "-c", 'mount --rbind /proc root/proc && exec chroot root /rbsight "$@"', "sh"]
    pid = start_ruby(PARKED).pid.to_s

    assert_clerk JSON.parse(capture!(*chroot, "snapshot", "-p", pid, "-f", "json").out)
    assert_match(/rb_thread_sleep_forever/, capture!(*chroot, "snapshot", "-p", pid, "--native").out)
    assert_match(/clerk.*Saved out.rbsight/m, capture!(*chroot, "record", "-p", pid, "-d", "0.2", "-o", "out.rbsight").err)
    assert_match(/<svg.*wait_for_customers/m, capture!(*chroot, "report", "out.rbsight", "-f", "flamegraph", "--metric", "wall").out)
  end
end
