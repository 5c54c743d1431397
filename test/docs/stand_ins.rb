# frozen_string_literal: true

require "zlib"
require_relative "../analysis/scene"
require_relative "../production/backend"

# Turns a page's command into one that runs here: it gets the process, the files and the server that it names.
# Nothing outside the test's directory and its own processes may be left in it.
module StandIns
  FILES = File.join(__dir__, "stand_ins")
  RECORDING = /\b(?:app|before|after|main|branch|ruby-\d+)\.rbsight/
  PID = /\b4312\b/
  SERVER = %r{https?://(?:localhost:(?:4040|4318)|profiles\.example\.com)}
  SHARED = Mutex.new

  def self.recording = SHARED.synchronize { @recording ||= yield }

  # Programs are never copied or written: a file cannot be run while another thread's fork holds it open for writing.
  def set_up_stand_ins
    @programs = [File.join(FILES, "programs")]
    FileUtils.cp_r(Dir.glob("{*.rb,config*}", base: FILES).map { File.join(FILES, _1) }, dir)
    FileUtils.mkdir_p([path("tmp"), path("functions")])
    File.symlink(File.join(Page::ROOT, "examples"), path("examples"))
    write_file("Gemfile", %(gem "puma"\n))
  end

  # Bundler doubles a server's boot.
  def leave_out_bundler = @programs = [File.join(FILES, "without_bundler")] | @programs

  def environment
    ENV.keys.grep(/\AOTEL_|_proxy\z|\ASUDO_/i).to_h { [_1, nil] }.merge(
      "PATH" => [*@programs, File.dirname(RbsightTest::RBSIGHT), File.dirname(RbsightTest::RUBY), ENV["PATH"], Gem.bindir, "#{Gem.user_dir}/bin"].join(":"),
      "RUBYLIB" => File.join(Page::ROOT, "lib"), "BROWSER" => "true", "FPATH" => path("functions"), "RAILS_ENV" => "production",
      "TMPDIR" => path("tmp"), "BUNDLE_USER_HOME" => path("tmp"), "RBSIGHT_BUDGET" => "0",
      "DURATION" => "1", "RBSIGHT_PERIOD" => "1", "RBSIGHT_PUSH_TIMEOUT" => "0", "no_proxy" => "*", "OTEL_EXPORTER_OTLP_ENDPOINT" => backend.url
    )
  end

  def backend = @backend ||= Backend.new

  def with_stand_ins(line)
    local = line.gsub(%r{ /var/}, " var/").gsub(%r{=/var/}, "=var/").gsub(/\d{8}T\d+\*/, "*").gsub(SERVER, "BACKEND").sub(%r{/sys/fs/cgroup/\S+}, "CGROUP")
    refute_match(%r{://|(?<!GET)[ =>]['"]?[/~]|\.\./|(-p|--pid|gcore) (?!4312\b)}, local, "it names something that has no stand-in")
    # An agent sees only our own process, and has a recording soon.
    local = local.sub("rbsight agent", "rbsight agent --pid 4312 --period 0.2")
    local = local.sub("rbsight serve", "rbsight serve --port 0")
    local = local.gsub(PID) { deadlocked_pid }.gsub("BACKEND") { backend.url }.sub("CGROUP") { own_cgroup }
    local.tap { provide_files(_1) }
  end

  def rails_environment
    app = File.join(Page::ROOT, "test/production/app")
    needs_gems "railties", "activerecord", "activejob", "sqlite3"
    write_file("Gemfile", %w[puma railties activerecord activejob sqlite3].map { "gem #{_1.dump}\n" }.join)
    capture!(RbsightTest::RUBY, File.join(app, "seed.rb"))
    {"RAILS_APP" => app}
  end

  def needs_gems(*names) = names.each { skip "the gem #{_1} is not installed" if Gem::Specification.find_all_by_name(_1).empty? }

  private

  def provide_files(line)
    line.scan(RECORDING) { write_file(_1, recording) }
    write_file("rbspy.raw.gz", rbspy_file) if line.include?("rbspy.raw.gz")
    dump_heaps if line.match?(/(before|after)\.json/) && !File.exist?(path("after.json"))
    dump_with_stackprof if line.include?("stackprof.dump")
    core = line[/--core (\S+)/, 1]
    capture!(installed!("gcore"), deadlocked_pid.to_s) if core && !File.exist?(path(core))
    crash_as(line[/\S*crash-\d+-\d+\.rbsight/]) if line.match?(/crash-\d+-\d+/)
    watched = line[/--watch (\S+)/, 1]
    capture!(RbsightTest::RUBY, "-rrbsight/auto", "app.rb", env: environment.merge("RBSIGHT_DIR" => watched)) if watched
    write_history if needs_history?(line)
    check_out if line.match?(%r{\Abin/|\Agem build})
  end

  def recording
    StandIns.recording do
      rbsight!("run", "-q", "--alloc", "-o", "shared", "--", RbsightTest::RUBY, "app.rb", env: {"BOOT" => "1"})
      File.binread(path("shared"))
    end
  end

  # What an earlier command of the page has recorded will do, unless the line names a time of day.
  def needs_history?(line)
    line.match?(%r{rbsight (report|diff|roll-up|serve --port 0) var/tmp/rbsight( |\z)}) && (line.match?(/\d:\d\d/) || !File.exist?(path("var/tmp/rbsight")))
  end

  # Half an hour around 14:05, in which the application serves GET /checkout.
  def write_history
    FileUtils.rm_rf(path("var/tmp/rbsight"))
    scene = Scene.new(seconds: 1800, at: Time.local(2026, 12, 25, 13, 50))
    180.times do |turn|
      scene.request(:main, "GET /checkout") { |labels| scene.run(:main, 0.1 + turn % 20 / 19, ["Shop#checkout app.rb:3"], labels:) }
      scene.block(:main, 9.85, ["Thread::Queue#pop"])
    end
    write_file("var/tmp/rbsight/a.rbsight", capture!(File.join(Page::ROOT, "build/test/programs/compose_recording"), stdin: scene.to_input).out)
  end

  def deadlocked_pid
    env = {"DURATION" => "600", "MALLOC_ARENA_MAX" => "1"} # for a small core
    @deadlocked_pid ||= start(RbsightTest::RUBY, "--disable-gems", example("deadlock.rb"), env:).pid.tap do |pid|
      wait_until("the deadlock") do
        result = rbsight("snapshot", "-p", pid.to_s)
        skip result.err if result.err.match?(/built without|no permission/)
        result.out.include?("Deadlock")
      end
    end
  end

  def own_cgroup
    mount = File.read("/proc/mounts")[/^\S+ (\S+) cgroup2 /, 1] || skip("no cgroup2 is mounted")
    File.join(mount, File.read("/proc/self/cgroup")[/^0::(.*)/, 1])
  end

  def rbspy_file
    sample = {trace: [{name: "work", relative_path: "app.rb", lineno: 3}], pid: 7, thread_id: 1}
    Zlib.gzip("rbspy02\n#{{sample_rate: 100}.to_json}\n#{sample.to_json}\n")
  end

  def dump_heaps
    capture!(RbsightTest::RUBY, "--disable-gems", "-robjspace", "-e", <<~RUBY)
      KEPT = []
      %w[before after].each { |name| (KEPT << "a" * 100_000) && File.open("\#{name}.json", "w") { ObjectSpace.dump_all(output: _1) } }
    RUBY
  end

  def dump_with_stackprof
    needs_gems "stackprof"
    capture!(RbsightTest::RUBY, "-rstackprof", "-e", "StackProf.run(mode: :wall, raw: true, out: 'stackprof.dump') { load 'app.rb' }")
  end

  def crash_as(name)
    rbsight("run", "-q", "--crash-report", "crashed", "--", RbsightTest::RUBY, "crash.rb", rlimit_core: 0)
    write_file(name, File.binread(Dir[path("crashed/*")].fetch(0)))
  end

  # This checkout with its build, but nothing is installed or compiled, and an empty test stands for all.
  def check_out
    return if File.exist?(path("bin"))

    FileUtils.mkdir(path("bin"))
    FileUtils.ln_s(Dir.glob("bin/*", base: Page::ROOT).map { File.join(Page::ROOT, _1) }, path("bin"))
    FileUtils.ln_sf(File.join(FILES, "setup"), path("bin/setup"))
    write_file("test/one_test.rb", "")
    (Dir.children(Page::ROOT) - Dir.children(dir)).grep_v(/\A\.|\.(gem|lock|rbsight)\z/).each { File.symlink(File.join(Page::ROOT, _1), path(_1)) }
  end
end
