# frozen_string_literal: true

require_relative "hostile_sql"
require_relative "production_helper"

# A marker goes into statements, arguments, titles and paths, and must come out nowhere. The script's name must,
# which shows that the search can read each output.
class NoDataTest < ProductionTest
  SEED = Integer(ENV.fetch("RBSIGHT_TEST_SEED", 1))
  WORD = HostileSql::WORD
  MARKERS = /#{WORD}|#{HostileSql::NUMBER}/io
  PROGRAM = <<~'RUBY'
    require "logger"
    require "rack/mock"
    require "rbsight/active_record"
    require "rbsight/rack"
    statements, paths, title = JSON.parse(File.read("input.json"))
    connection = Struct.new(:adapter_name)
    app = Rbsight::Middleware.new(lambda do |_env|
      statements.shift(100).each { |sql, adapter| ActiveSupport::Notifications.instrument("sql.active_record", sql: sql, connection: adapter && connection.new(adapter)) {} }
      spin(0.002)
      [200, {}, []]
    end, permit: ->(_) { true })
    Rbsight.continuous(dir: "profiles", push: ENV["DESTINATION"])
    Rbsight.keep_slow(over: 0, per_minute: 3)
    paths.each { |method, path| app.call(Rack::MockRequest.env_for(path, "HTTP_COOKIE" => path).merge("REQUEST_METHOD" => method)) }
    Process.wait(fork { $0 = title; spin(0.02) })
    File.write("on-demand.html", app.call(Rack::MockRequest.env_for("#{paths.last.last}&rbsight")).last.first)
  RUBY

  def random = @random ||= Random.new(SEED)

  def marked = ["%s", "--password=%s", "-p%s", "a %s", "user:%s@host", "/%s/b.rb", "%s.rb"].sample(random: random) % WORD

  def command(script) = [RUBY, "-I", marked, "-W0", script, *Array.new(4) { marked }]

  def unpacked(bytes)
    bytes = bytes.b
    return Zlib.gunzip(bytes).b if bytes.start_with?("\x1f\x8b".b)

    bytes.include?('type="application/gzip">') ? bytes + page_data(bytes).b : bytes
  end

  def assert_clean(outputs)
    outputs.each do |name, bytes|
      text = name.b + unpacked(bytes)
      assert_nil text[/.{0,200}#{MARKERS}.{0,50}/mo], "in #{name}, with seed #{SEED}" if text.match?(MARKERS)
    end
  end

  def files(pattern) = Dir.glob(pattern, base: dir).to_h { [_1, File.binread(path(_1))] }

  def exports(recording)
    formats = rbsight!("report", "--help").out[/--format .*?One of:(.*?)^ +-/m, 1].scan(/[\w-]+/)
    assert_operator formats.size, :>=, 13
    formats.to_h { [_1, rbsight!("report", recording, "-f", _1).out] }
  end

  def test_from_inside
    needs_gems "activesupport", "rack"
    needs_push
    generator = HostileSql.new(SEED)
    paths = Array.new(60) { [["GET", WORD].sample(random: random), "/#{["a/", ""].sample(random: random)}#{WORD}?q=#{WORD}"] }
    write_file("input.json", JSON.generate([Array.new(6000) { generator.next }, paths, "app: worker 1 #{marked}"]))
    write_file("shop.rb", PRELUDE + PROGRAM)
    server = backend
    run = rbsight!("run", "--timeline", "--", *command("shop.rb"), env: BASE_ENV.merge("DESTINATION" => "otlp=#{server.url}"))
    recording = Dir[path("*.rbsight")].fetch(0)
    %w[pyroscope otlp].each { rbsight!("push", recording, "--to", "#{_1}=#{server.url}", env: BASE_ENV) }
    uploads = server.attempts.each_with_index.to_h { |upload, index| ["upload #{index} #{upload.query} #{upload.headers}", upload.body] }
    outputs = exports(recording).merge(uploads, files("**/*.{rbsight,html}"), "summary of run" => run.err)

    assert_clean outputs
    assert_empty outputs.reject { |name, bytes| name.include?("slow/") || unpacked(bytes).match?(/shop\.rb|Object#spin/) }.keys
    assert_operator spans("query", recording).count { _1.text.include?("WHERE") }, :>, 1000
    assert_equal 3, recordings("profiles/slow").size
  end

  def test_from_outside_and_after_a_crash
    write_file("shop.rb", PRELUDE + 'Rbsight.report_crashes(dir: "crashes"); File.write("ready", ""); loop { spin(0.001); sleep 0.01 }')
    pid = start(*command("shop.rb")).to_s
    wait_until("the program") { File.exist?(path("ready")) }
    outputs = {"record" => rbsight!("record", "-p", pid, "-d", "0.3").err, "doctor" => rbsight("doctor", "-p", pid).out}
    %w[text json].each { outputs["snapshot as #{_1}"] = rbsight!("snapshot", "-p", pid, "-f", _1).out }
    capture!("gcore", "-o", "core", pid)
    outputs["core"] = rbsight!("snapshot", "--core", "core.#{pid}").out
    Process.kill("ABRT", Integer(pid))
    wait_until("the crash report") { Dir[path("crashes/*.rbsight")].any? }
    stop(Integer(pid), 0)
    outputs.update(files("**/*.rbsight"))

    assert_clean outputs
    assert_equal 2, outputs.keys.grep(/\.rbsight\z/).size
    assert_empty outputs.except("record").reject { |_, bytes| bytes.b.include?("shop.rb") }.keys
  end

  def test_a_default_name_does_not_come_from_a_title
    script("$0 = 'app --token=#{WORD}'; require 'rbsight/auto'")
    assert_match(/\Ascript-\d+\.rbsight\z/, Dir.glob("*.rbsight", base: dir).fetch(0))
  end
end
