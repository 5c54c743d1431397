# frozen_string_literal: true

require "net/http"
require_relative "viewer_helper"

class ServeTest < ViewerTest
  attr_reader :url

  def serve(*arguments)
    @server = Process.detach(spawn(CLEAN_ENV, RBSIGHT, "serve", "--port", "0", *arguments,
      chdir: dir, pgroup: true, in: File::NULL, out: path("out"), err: path("err")))
    @url = URI(wait_until("the address") { (File.read(path("out")) + File.read(path("err")))[/http\S+(?=\n)/] })
  end

  def stop(signal)
    Process.kill(signal, @server.pid)
    (@server.join(60) || flunk("the server did not end")).value
  end

  def teardown
    Process.kill("KILL", -@server.pid) if @server&.alive?
  end

  def request(method, target, headers = {})
    Net::HTTP.start(url.host, url.port, nil) { _1.send_request(method, target, nil, headers) }
  end

  def get(name = "", headers = {}) = request("GET", url.path + name, headers)

  def exchange(bytes)
    TCPSocket.open(url.host, url.port) do |socket|
      socket.write(bytes)
      socket.read
    end
  end

  def test_serves_the_page_and_its_data_on_loopback_until_it_is_stopped
    serve(shop)
    assert_match(%r{\Ahttp://127\.0\.0\.1:\d+/\h{32}/\z}, url.to_s)
    listening = File.readlines("/proc/net/tcp").map(&:split).select { _1[3] == "0A" }.map { _1[1] }
    assert_includes listening, format("0100007F:%04X", url.port)
    assert_match(/\A<!doctype html>/, get.body)
    assert_equal "no-referrer", get["Referrer-Policy"]
    assert_includes names_in(get("data").body), "Exporter#rows"
    assert_includes get("html").body, "application/gzip"
    assert_predicate stop("TERM"), :success?

    first = url
    serve("shop.rbsight")
    refute_equal first.path, url.path
  end

  def test_a_saved_page_has_source_only_when_asked
    write_file("a.rb", "def work\n  :code\nend\n")
    write_file("secrets.env", "PASSWORD=1\n")
    record(directory: dir) { run :main, 1, ["Object#work a.rb:2@1", "Object#evaluated secrets.env:1"] }
    sources = [[], ["--source"]].map do |options|
      serve("a.rbsight", *options)
      [get("data").body, data_in(get("html").body)].map { header_in(_1)["sources"]&.sum { |file| file["lines"].size } }.tap { stop("TERM") }
    end
    assert_equal [[3, nil], [3, 3]], sources
    assert_fails 2, /only the format html takes the source/, "report", "a.rbsight", "--source"
  end

  def test_windows_and_comparisons
    start = 1_800_000_000
    record(at: Time.at(start)) { %w[early late].each { run :main, 5, ["Object##{_1} a.rb:2"] } }
    serve("a.rbsight")
    assert_equal ["Object#late"], names_in(get("data/#{start + 6}/#{start + 9}").body).grep(/#/)
    assert_equal [4, 6], header_in(get("data/#{start}/#{start + 10}/#{start + 4}").body)["diff"].values_at("before", "after")
    assert_equal "503", get("data/#{start}/#{start + 10}/#{start + 99}").code
    ["data/1", "data/1/", "data/1/x", "data/1/2/3/4", "html/1/2/3", "data/1/#{"9" * 30}"].each { assert_equal "404", get(_1).code, _1 }
  end

  def test_only_the_two_profilers_may_read_their_files
    serve(shop)
    firefox = get("firefox")
    assert_equal "https://profiler.firefox.com", firefox["Access-Control-Allow-Origin"]
    assert_includes JSON.parse(firefox.body)["threads"].map { _1["name"] }, "exporter"
    assert_equal "https://ui.perfetto.dev", request("OPTIONS", "#{url.path}perfetto")["Access-Control-Allow-Origin"]
    assert_operator get("perfetto").body.size, :>, 1000
    ["", "data", "status", "html"].each { assert_nil get(_1)["Access-Control-Allow-Origin"] }
  end

  def test_refuses_other_hosts_tokens_and_methods
    serve(shop)
    assert_equal "200", get("data", "Host" => "localhost:#{url.port}").code
    ["other.example:#{url.port}", "localhost:#{url.port}.other.example", "localhost:1", "localhost"].each do |host|
      assert_equal "403", get("data", "Host" => host).code, host
    end
    assert_match(%r{\AHTTP/1.1 403}, exchange("GET #{url.path} HTTP/1.0\r\n\r\n"))
    ["/", "/data", "/#{"0" * 32}/data", url.path.chop, "#{url.path}../shop.rbsight"].each do |target|
      response = request("GET", target)
      assert_equal "404", response.code, target
      refute_includes response.body, url.path[1, 32]
    end
    assert_equal "405", request("DELETE", url.path).code
  end

  def test_bad_and_silent_clients_hold_nobody_up
    serve(shop)
    silent = Array.new(100) { TCPSocket.new(url.host, url.port).tap { _1.write("GET /") } }
    assert_match(%r{\AHTTP/1.1 400}, exchange("\x16\x03\xff\n".b))
    assert_match(%r{\AHTTP/1.1 431}, exchange("GET / HTTP/1.1\r\nCookie: #{"a" * 100_000}"))
    TCPSocket.open(url.host, url.port) { _1.write("GET #{url.path}html HTTP/1.1\r\nHost: localhost:#{url.port}\r\n\r\n") }
    assert_equal "200", get("data").code
  ensure
    silent&.each(&:close)
  end

  def test_is_live_while_a_command_runs_and_stays_after_it
    write_file("app.rb", <<~RUBY)
      def spin = (10_000.times {} until File.exist?("done"))
      spin
      puts "finished"
      exit 7
    RUBY
    serve("-o", "live.rbsight", "--", RUBY, "app.rb")
    wait_until("live samples") { get("data").then { _1.code == "200" && names_in(_1.body).include?("Object#spin") } }
    assert JSON.parse(get("status").body)["running"]

    write_file("done", "")
    wait_until("the end") { !JSON.parse(get("status").body)["running"] }
    assert_includes names_in(get("data").body), "Object#spin"
    assert_equal 7, stop("TERM").exitstatus
    assert_equal "finished\n", File.read(path("out"))
    assert_match(/Saved live\.rbsight/, File.read(path("err")))
  end

  def test_sigterm_ends_the_command_and_the_server
    serve("--", RUBY, "-e", "File.write('ready', ''); sleep")
    wait_until("the command") { File.exist?(path("ready")) }
    assert_equal Signal.list["TERM"], stop("TERM").termsig
  end

  def test_bad_input_fails_before_anything_starts
    TCPServer.open("127.0.0.1", 0) do |taken|
      result = rbsight("serve", "--port", taken.addr[1].to_s, "--", "touch", "started")
      assert_equal 1, result.status.exitstatus
      assert_match(/cannot listen on 127.0.0.1:#{taken.addr[1]}/, result.err)
    end
    refute_path_exists path("started")
    assert_match(/missing\.rbsight/, rbsight("serve", "--port", "0", "missing.rbsight").err)
    [[], %w[a --port 65536], %w[a -- true], %w[a --alloc]].each do |arguments|
      assert_equal 2, rbsight("serve", *arguments).status.exitstatus, arguments
    end
  end
end
