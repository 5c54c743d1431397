# frozen_string_literal: true

require_relative "../outside/outside_helper"

# Runs against the real kernel. An agent only ever sees a cgroup, a pid namespace or pids of the test's own.
class BpfTest < OutsideTest
  def self.refusal
    return @refusal if defined?(@refusal)

    line = IO.popen([RBSIGHT, "record", "--engine", "bpf", "-o", File::NULL, "--", "true", {err: %i[child out]}], &:readlines).first
    # A program that the verifier rejects is a fault of ours, and no reason to skip.
    @refusal = line[/.*(without CAP_|forbids it|has no BPF|BTF is missing|built without).*/]
  end

  def bpf! = BpfTest.refusal && skip("BPF cannot be used here: #{BpfTest.refusal}")

  def after_teardown
    Dir[File.join(@cgroup, "**/")].sort.reverse_each { |group| wait_until("an empty cgroup") { remove_cgroup(group) } } if @cgroup
    super
  end

  def cgroup
    @cgroup ||= begin
      mount = File.read("/proc/mounts")[/^\S+ (\S+) cgroup2 rw/, 1] || skip("no writable cgroup2 is mounted")
      own = File.read("/proc/self/cgroup")[/^0::(.*)/, 1]
      File.join(mount, own, File.basename(dir)).tap { Dir.mkdir(_1) }
    rescue SystemCallError => error
      skip "no cgroup can be made: #{error.message}"
    end
  end

  # What to put before a command to run it in the test's cgroup, or in one below.
  def in_cgroup(name = ".")
    group = File.join(cgroup, name).tap { FileUtils.mkdir_p(_1) }
    ["sh", "-c", 'echo $$ > "$0/cgroup.procs" && exec "$@"', group]
  end

  def in_namespaces
    prefix = [installed!("unshare"), "--pid", "--fork", "--mount-proc", "--kill-child"]
    capture(*prefix, "true").status.success? ? prefix : skip("namespaces cannot be made here")
  end

  def start_agent(*options, scope: ["--cgroup", cgroup], prefix: [], program: RBSIGHT)
    start(*prefix, program, "agent", *scope, "-o", "spool", *options).tap { assert_match(/recording into/, read_line(_1)) }
  end

  # Returns all its recordings as one.
  def stop_agent(agent)
    Process.kill("TERM", agent.pid) if agent.waiter.alive?
    result = finish(agent)
    assert_predicate result.status, :success?, result.err
    joined
  end

  def recordings = Dir[path("spool/*.rbsight")].sort

  def joined
    write_file("all.rbsight", recordings.map { File.binread(_1) }.join)
  rescue Errno::ENOENT
    retry # the agent has removed one meanwhile
  end

  def wait_for_frames(*names)
    wait_until("samples of #{names}") do
      sleep 0.2
      text = rbsight("report", joined, "-f", "collapsed", "--metric", "wall").out
      names.all? { text.include?(_1) }
    end
  end

  def engine = "bpf"

  private

  def remove_cgroup(group)
    Dir.rmdir(group)
  rescue Errno::EBUSY
    false
  end
end
