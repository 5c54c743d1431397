# frozen_string_literal: true

require_relative "production_helper"

class PushTest < ProductionTest
  SECRET = {"RBSIGHT_PUSH_HEADERS" => "Authorization=Bearer%20hunter2hunter2,X-Scope-OrgID=team"}.freeze

  def setup = needs_push

  def record(code = "spin 0.1") = script("Rbsight.profile(out: 'a.rbsight', heap: true) { $kept = Array.new(50_000) { +'a' }; #{code} }")

  def push(*arguments, env: {}) = rbsight("push", *arguments, env: BASE_ENV.merge(env))

  def push!(*arguments, **options) = push(*arguments, **options).tap { assert _1.status.success?, _1.err }

  def assert_each_period_arrived_once(server)
    assert_empty server.faults
    times = server.profiles("wall").map(&:time_ns)
    assert_equal times.uniq, times
    {"cpu" => ->(thread) { thread["cpu_seconds"] }, "wall" => ->(thread) { thread["states"].values.sum }}.each do |type, seconds|
      assert_in_delta report_json(merged)["threads"].sum(&seconds), server.profiles(type).sum { _1.total(type) } / 1e9, 1e-4
    end
  end

  def test_a_file_goes_to_pyroscope_as_one_upload_for_each_kind
    record('Rbsight.label("a key" => "é" * 3000, "bad" => "\xff") { spin 0.1 }')
    server = backend
    push!("a.rbsight", "--to", "pyroscope=#{server.url}/", "--service", "my app", env: SECRET.merge("OTEL_RESOURCE_ATTRIBUTES" => "deployment.environment=a%2Cb"))
    assert_equal %w[cpu gvl_caused alloc_space inuse_space], server.accepted.map { _1.profile.types.last }
    assert_equal ["/ingest", "my_app{host_name=#{Socket.gethostname},deployment_environment=a_b}", "Bearer hunter2hunter2", "team"],
      server.accepted.first.then { [_1.path, _1.query["name"], *_1.headers.values_at("authorization", "x-scope-orgid")] }
    assert_in_epsilon cpu_us("a.rbsight", "Object#spin"), server.profiles("cpu").first.total("cpu", under: "Object#spin") / 1e3, 0.001
  end

  def test_a_recording_beyond_the_limits_is_cut_without_loss
    write_file("big.txt", "# unit: us\n" + Array.new(20_000) { "main;m#{_1} 3\n" }.join)
    server = backend
    push!("big.txt", "--to", "pyroscope=#{server.url}")
    assert_equal 2, server.profiles("cpu").size
    assert_equal collapsed("big.txt").values.sum * 1000, server.profiles("cpu").sum { _1.total("cpu") }
  end

  def test_labels_are_bounded
    script("Rbsight.profile(out: 'a.rbsight', alloc: 1) { 400.times { |n| Rbsight.label(user: n, **(1..40).to_h { [_1, 1] }) { Object.new } } }")
    server = backend
    push!("a.rbsight", "--to", "pyroscope=#{server.url}")
    users = server.accepted.flat_map { _1.profile.samples }.filter_map { _1.labels["user"] }.uniq
    assert_equal 251, users.size
    assert_includes users, "(other)"
  end

  def test_otlp_follows_the_standard_variables
    record
    server = backend
    env = {"OTEL_EXPORTER_OTLP_ENDPOINT" => "#{server.url}/base", "OTEL_EXPORTER_OTLP_HEADERS" => "api-key=k", "OTEL_SERVICE_NAME" => "shop",
           "OTEL_RESOURCE_ATTRIBUTES" => "service.name=loses, service.version=1.2"}
    push!("a.rbsight", "--to", "otlp", env: env)
    push!("a.rbsight", "--to", "otlp", env: env.merge("OTEL_EXPORTER_OTLP_PROFILES_ENDPOINT" => "#{server.url}/exact", "OTEL_EXPORTER_OTLP_COMPRESSION" => "none"))
    push!("a.rbsight", "--to", "pyroscope=#{server.url}", env: env)
    refute push("a.rbsight", "--to", "otlp", env: env.merge("OTEL_SDK_DISABLED" => "true")).status.success?
    assert_equal [["/base/v1development/profiles", "gzip", "k"], ["/exact", nil, "k"], ["/ingest", nil, nil]],
      server.accepted.map { [_1.path, *_1.headers.values_at("content-encoding", "api-key")] }.uniq
    profile = server.accepted.first.profile
    assert_equal %w[shop 1.2], profile[:resource].values_at("service.name", "service.version")
    assert_in_delta report_json("a.rbsight")["cpu_seconds"], profile[:totals]["cpu"] / 1e9, 1e-6
  end

  def test_what_must_not_be_sent_again_is_not_and_no_secret_is_shown
    record
    partial = [10, 8, 8, 1, 18, 4].pack("C*") + "full"
    elsewhere = backend
    [[500], [400], [200, {}, partial], [401, {}, "bad token hunter2hunter2"], [307, {"Location" => elsewhere.url}]].each do |answer|
      server = backend { answer }
      result = push("a.rbsight", "--to", "otlp=#{server.url}", env: SECRET)
      assert_equal [1, 1], [result.status.exitstatus, server.attempts.size]
      assert_match(/answered #{answer[0]}|rejected some profiles: full/, result.err)
      refute_includes result.err, "hunter2"
    end
    assert_empty elsewhere.attempts
    refute_includes push("a.rbsight", "--to", "otlp=#{backend { [400] }.url.sub("//", "//me:hunter2@")}").err, "hunter2"
    result = push("a.rbsight", "--to", "otlp=#{elsewhere.url}", env: {"RBSIGHT_PUSH_HEADERS" => "A=hunter2%0d%0aB: c"})
    assert_equal 2, result.status.exitstatus
    refute_includes result.err, "hunter2"
  end

  def test_tls_is_verified
    record
    capture!("openssl", *%w[req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1 -keyout key -out cert])
    tls = OpenSSL::SSL::SSLContext.new
    tls.add_certificate(OpenSSL::X509::Certificate.new(File.read(path("cert"))), OpenSSL::PKey.read(File.read(path("key"))))
    server = backend(tls: tls)
    assert_match(/certificate/, push("a.rbsight", "--to", "otlp=#{server.url}").err)
    assert_empty server.attempts
    push!("a.rbsight", "--to", "otlp=#{server.url}", env: {"OTEL_EXPORTER_OTLP_CERTIFICATE" => "cert"})
    assert_equal 1, server.accepted.size
  end

  def test_proxy_variables_are_read_once_and_not_by_the_uploading_thread
    {
      {} => :server, {"HTTP_PROXY" => :proxy} => :server, {"http_proxy" => :proxy} => :proxy, {"ALL_PROXY" => :proxy} => :proxy,
      {"http_proxy" => :proxy, "NO_PROXY" => :host} => :server
    }.each do |variables, taker|
      mocks = {server: backend, proxy: backend, late: backend}
      env = variables.transform_values { (_1 == :proxy) ? mocks[:proxy].url : "127.0.0.1" }
      script(<<~RUBY, env: {"no_proxy" => nil, **env})
        continuous = Rbsight.continuous(dir: "\#{$$}", push: "otlp=#{mocks[:server].url}")
        ENV["http_proxy"] = "#{mocks[:late].url}"
        spin 0.02
        continuous.pause
        await { continuous.stats[:sent] == 1 }
      RUBY
      assert_equal [taker], mocks.select { |_, mock| mock.accepted.any? }.keys, variables
    end
  end

  def test_periods_wait_out_429_and_5xx_and_go_once
    server = backend { |_, number| {2 => [429, {"Retry-After" => 1}], 3 => [500]}[number] }
    result = script(<<~RUBY, env: SECRET)
      continuous = Rbsight.continuous(dir: "profiles", push: "pyroscope=#{server.url}")
      3.times { spin 0.05; continuous.resume; spin 0.05; continuous.pause }
      await { continuous.stats[:sent] == 3 }
      puts continuous.stats.to_json
    RUBY
    assert_equal({"rate" => 0, "sent" => 3, "dropped" => 0, "retries" => 2}, JSON.parse(result.out))
    assert_operator server.attempts[2].at - server.attempts[1].at, :>=, 1
    assert_match(/\Arbsight: cannot push for now.*answered 429\n\z/, result.err)
    assert_each_period_arrived_once(server)
  end

  def test_a_backend_that_is_down_costs_the_oldest_periods_and_a_watcher_sends_the_rest
    server = backend(listening: false)
    result = script(<<~RUBY)
      continuous = Rbsight.continuous(dir: "profiles", max_size: "64KB", service: "shop", push: "pyroscope=#{server.url}")
      20.times { continuous.resume; spin 0.005; continuous.pause }
      await { continuous.stats[:retries] > 0 }
      puts continuous.stats[:dropped]
    RUBY
    assert_equal 20, Integer(result.out) + recordings.size
    assert_equal [1, 1, 2], [result.err.scan("is full").size, result.err.scan("cannot push").size, result.err.lines.size]

    server.listen
    watchers = %w[log log2].map { start(RBSIGHT, "push", "--watch", "profiles", "--to", "pyroscope=#{server.url}", log: _1) }
    wait_until("the uploads") { server.profiles("wall").size >= recordings.size }
    watchers.each { stop(_1) }
    assert_each_period_arrived_once(server)
    assert_match(/\Ashop\{host_name=/, server.accepted.first.query["name"])
  end

  # A stalled machine can use up the time that an exit has, so only a prompt exit is judged.
  def test_exit_sends_the_last_periods_of_a_process_and_its_forks
    prompt = wait_until("an exit that had time to spare") do
      FileUtils.rm_rf(path("profiles"))
      server = backend
      ended = Float(script(<<~RUBY).out)
        continuous = Rbsight.continuous(dir: "profiles", push: "pyroscope=#{server.url}")
        10.times { continuous.pause.resume; Process.wait(fork { spin 0.01 }) }
        continuous.pause
        await { continuous.stats[:sent] == Dir["profiles/*"].size }
        continuous.resume
        spin 0.05
        print Process.clock_gettime(Process::CLOCK_MONOTONIC)
      RUBY
      server if Process.clock_gettime(Process::CLOCK_MONOTONIC) - ended < 1.5
    end
    assert_each_period_arrived_once(prompt)
  end

  def test_exit_does_not_wait_for_a_backend_that_hangs_and_nothing_is_sent_twice
    server = backend { |_, number| write_file("arrived-#{number}", "") && :hang }
    [1, 2].each { script(<<~RUBY) }
      continuous = Rbsight.continuous(dir: "profiles", push: "otlp=#{server.url}")
      spin 0.05
      continuous.pause
      await { File.exist?("arrived-#{_1}") }
    RUBY
    assert_equal [2, 2], [server.attempts.size, server.attempts.map(&:body).uniq.size]
  end

  def test_an_upload_without_an_answer_is_dropped_and_counted
    result = script(<<~RUBY, env: {"RBSIGHT_PUSH_TIMEOUT" => "300"})
      continuous = Rbsight.continuous(dir: "profiles", push: "otlp=#{backend { :hang }.url}")
      spin 0.05
      continuous.pause
      await { continuous.stats[:dropped] > 0 }
      print continuous.stats.values_at(:sent, :dropped)
    RUBY
    assert_equal "[0, 1]", result.out
    assert_match(/^rbsight: dropped a recording.*no reply/, result.err)
  end

  def test_forks_of_forks_leave_uploads_to_the_first_process_and_a_daemon_takes_them_over
    assert_equal "1 0 0 1 ", script(<<~RUBY).out
      $stdout.sync = true
      def pushers = Dir["/proc/self/task/*/comm"].count { (File.read(_1) rescue nil) == "rbsight-push\\n" }
      Rbsight.continuous(dir: "profiles", push: "otlp=#{backend.url}")
      await { pushers > 0 }
      print pushers, " "
      child = fork do
        Process.wait(fork { sleep 0.2; print pushers, " " })
        print pushers, " "
      end
      Process.wait(child)
      Process.daemon(true, true)
      await { pushers > 0 }
      print pushers, " "
    RUBY
  end
end
