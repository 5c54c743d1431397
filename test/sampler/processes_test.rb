# frozen_string_literal: true

require_relative "sampler_helper"

class ProcessesTest < SamplerTest
  def cpu_by_pid(pids, method) = pids.map { seconds(stacks("cpu", "--pid", _1.to_s), "Object##{method}").round(1) }

  def test_forks_record_under_their_own_pid_however_they_leave
    truth = profile(<<~RUBY)
      def parent = burn(0.2)
      def child = burn(0.2)
      named_thread("only in the parent") { sleep }
      parent
      pids = [fork { child }, fork { child; exit! }, fork { Process.setproctitle("app: worker"); child; exit }]
      Process.waitall
      parent
      tell(pids: [$$, *pids])
    RUBY
    assert_equal [0.4, 0, 0, 0], cpu_by_pid(truth["pids"], "parent")
    assert_equal [0, 0.2, 0.2, 0.2], cpu_by_pid(truth["pids"], "child")
    assert_equal ["main"], report("--pid", truth["pids"].last.to_s)["threads"].map { _1["name"] }
    assert_includes report["processes"].map { _1["title"] }, "app: worker" unless portable?
    assert report["processes"].all? { _1["finished"] }
  end

  def test_forking_among_busy_threads_never_hangs_a_child
    truth = profile(<<~RUBY, "-r", "2000", "--timeline")
      Array.new(3) { Thread.new { loop { Naive.burn_without_gvl(0.0001); Thread.pass } } }
      statuses = Array.new(40) { Process.wait2(fork { Thread.new { burn(0.002) }.join; Rbsight.profile { GC.start } }).last }
      tell(failed: statuses.count { !_1.success? })
    RUBY
    assert_equal 0, truth["failed"]
    assert_equal 41, report["processes"].size
  end

  def test_a_daemon
    profile(<<~RUBY)
      def before = burn(0.1)
      def after = burn(0.2)
      before
      Process.daemon(false, true)
      after
    RUBY
    assert_equal 2, report["processes"].size
    assert_close 0.1, seconds(stacks, "Object#before")
    assert_close 0.2, seconds(stacks, "Object#after")
  end

  def test_exec_saves_the_data_and_keeps_the_row
    write_file("next.rb", "def after = (i = 0; i += 1 while i < 5_000_000); after")
    profile("def before = burn(0.2); before; exec(#{RUBY.dump}, 'next.rb')")
    assert_equal [1, 1], report.values_at("processes", "threads").map(&:size)
    assert_close 0.2, seconds(stacks, "Object#before")
    assert_operator seconds(stacks, "Object#after"), :>, 0
  end

  def test_exec_ends_the_other_threads
    profile("Thread.new { sleep }.name = 'left'; sleep 0.05; exec(#{RUBY.dump}, '-e', 'sleep 0.3')")
    assert_operator thread_row("left")["seconds"], :<=, thread_row("main")["seconds"] - 0.3
  end

  def test_no_signal_outlives_exec
    truth = profile(<<~RUBY, "-r", "5000")
      statuses = Array.new(30) { Process.wait2(fork { burn(0.003); exec("sh", "-c", "i=0; while [ $i -lt 2000 ]; do i=$((i+1)); done") }).last }
      tell(failed: statuses.count { !_1.success? })
    RUBY
    assert_equal 0, truth["failed"]
  end

  def test_work_in_at_exit_is_recorded
    run_with_api("def late = burn(0.2); at_exit { late }; Rbsight.start(out: #{RECORDING.dump})")
    assert_close 0.2, seconds(stacks, "Object#late")
  end

  def test_a_hung_process_that_is_killed_has_written_its_stacks
    ["Queue.new.pop(false)", "Naive.doze_with_gvl(600)"].each do |hang|
      program = "Thread.new { sleep }; def stuck = #{hang}; Rbsight.start(out: #{RECORDING.dump}); stuck"
      FileUtils.rm_f(path(RECORDING))
      pid = spawn(CLEAN_ENV, *ruby_command(%(require "rbsight"; #{program})), chdir: dir)
      begin
        wait_until("the hang to be written") { File.size?(path(RECORDING)) && seconds(stacks("wall"), "Object#stuck") > 1 }
      ensure
        Process.kill("KILL", pid)
        Process.wait(pid)
      end
      assert_close report["seconds"], seconds(stacks("wall"), "Object#stuck"), slack: 0.2
      refute report["processes"].first["finished"]
    end
  end
end
