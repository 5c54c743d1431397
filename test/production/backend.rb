# frozen_string_literal: true

require "openssl"
require "socket"
require "uri"
require "zlib"

# Pyroscope's /ingest and an OTLP endpoint, on loopback, with the rules that those servers have by default.
class Backend
  Upload = Struct.new(:path, :query, :headers, :body, :at, :profile) do
    def message = Message.new(body.start_with?("\x1f\x8b".b) ? Zlib.gunzip(body) : body)
  end
  Refusal = Class.new(StandardError)
  Overload = Class.new(StandardError)
  BURST_BYTES = 2_000_000
  SERIES = 5000
  # What Pyroscope answers while its own storage is away, at /ingest and for OTLP.
  INGEST_OUTAGE = [422, {}, '{"code":"unknown","message":"unavailable: empty ring"}'].freeze
  OTLP_OUTAGE = [500, {"Content-Type" => "text/plain; charset=utf-8"}, "failed to make a GRPC request: unavailable"].freeze

  # A protobuf message.
  class Message
    attr_reader :size

    def self.varint(bytes, at)
      value = shift = 0
      loop do
        byte = bytes.getbyte(at)
        value |= (byte & 127) << shift
        at += 1
        return [value, at] if byte < 128

        shift += 7
      end
    end

    def initialize(bytes)
      @size = bytes.bytesize
      @fields = Hash.new { |fields, number| fields[number] = [] }
      at = 0
      while at < @size
        tag, at = Message.varint(bytes, at)
        value, at = (tag & 7 == 1) ? [bytes.unpack1("Q<", offset: at), at + 8] : Message.varint(bytes, at)
        value, at = bytes.byteslice(at, value), at + value if tag & 7 == 2
        @fields[tag >> 3] << value
      end
    end

    def all(number) = @fields[number]

    def [](number) = all(number).last || 0

    def messages(number) = all(number).map { Message.new(_1) }

    def numbers(number)
      all(number).flat_map do |packed|
        at = 0
        packed.is_a?(Integer) ? packed : [].tap { |list| list << Message.varint(packed, at).tap { at = _2 }.first while at < packed.bytesize }
      end
    end
  end

  Pprof = Struct.new(:types, :samples, :time_ns) do
    def total(type, under: nil) = samples.sum { (under.nil? || _1.stack.include?(under)) ? _1.amounts[types.index(type)] : 0 }
  end
  Sample = Struct.new(:stack, :amounts, :labels)

  attr_reader :attempts, :accepted, :faults, :port

  # The block may answer an upload with [status, headers, body], or with :hang. Otherwise the rules decide.
  def initialize(tls: nil, listening: true, &answer)
    @answer, @tls = answer, tls
    @attempts, @accepted, @faults, @threads = [], [], [], []
    @socket = Socket.new(:INET, :STREAM).tap { _1.bind(Addrinfo.tcp("127.0.0.1", 0)) }
    @port = @socket.local_address.ip_port
    listen if listening
  end

  def url = "#{@tls ? "https" : "http"}://127.0.0.1:#{port}"

  def listen
    @socket.listen(16)
    @threads << Thread.new { loop { @threads << Thread.new(@socket.accept.first) { serve(_1) } } }
  end

  def close
    @threads.each { _1.kill.join }
    @socket.close
  end

  def profiles(type) = accepted.map(&:profile).select { _1.types.include?(type) }

  private

  def serve(socket)
    socket = OpenSSL::SSL::SSLSocket.new(socket, @tls).tap { _1.sync_close = true }.accept if @tls
    attempts << (upload = read(socket))
    status, headers, body = @answer&.call(upload, attempts.size) || judge(upload)
    sleep if status == :hang
    lines = {"Content-Length" => body.to_s.bytesize, **headers.to_h}.map { "#{_1}: #{_2}\r\n" }
    socket.write("HTTP/1.1 #{status} Status\r\n#{lines.join}\r\n", body.to_s)
  rescue OpenSSL::SSL::SSLError, SystemCallError, EOFError
    nil
  ensure
    socket.close
  end

  def read(socket)
    first, *lines = socket.readline("\r\n\r\n").split("\r\n")
    target = URI(first[/\APOST (\S+)/, 1])
    headers = lines.to_h { _1.split(": ", 2).then { |name, value| [name.downcase, value] } }
    size = Integer(headers["content-length"])
    body = socket.read(size)
    raise EOFError unless body&.bytesize == size

    Upload.new(target.path, URI.decode_www_form(target.query.to_s).to_h, headers, body, Process.clock_gettime(Process::CLOCK_MONOTONIC))
  end

  def judge(upload)
    upload.profile = upload.path.end_with?("/ingest") ? ingest(upload) : otlp(upload)
    accepted << upload
    [200]
  rescue Refusal => error
    faults << error.message
    upload.path.end_with?("/ingest") ? [422, {}, "invalid_argument: profile with labels '{}' fails on its #{error.message}"] : [400, {}, error.message]
  rescue Overload => error
    faults << error.message
    [429, {}, error.message]
  end

  def rule(what, holds) = holds || raise(Refusal, what)

  def ingest(upload)
    series = rule("name", upload.query["name"].match(%r{\A[\w./-]+\{((?:[\w.]+=[^,{}=]+,?)*)\}\z}))[1].split(",")
    rule "format", upload.query["format"] == "pprof" && upload.body.start_with?("\x1f\x8b".b)
    rule "spy", !%w[rbspy pyspy scripting].include?(upload.query["spyName"])
    rule "window", Integer(upload.query["from"]) < Integer(upload.query["until"])
    message = upload.message
    rule "size", message.size <= 4 << 20 && message.all(2).size <= 16_000
    raise Overload, "burst" if message.size > BURST_BYTES

    rule "period type", message.all(11).any?
    rule "age", (message[9] / 1e9 - Time.now.to_f).between?(-3600, 600)
    pprof(message).tap { check(_1, series) }
  end

  def check(profile, series)
    raise Overload, "series" if profile.samples.uniq { _1.labels.except("span_id", "trace_id") }.size > SERIES

    rule "type", profile.types.none?(/-/) && [/cpu/, /\Awall/, /alloc_|inuse_/].one? { profile.types.any?(_1) }
    profile.samples.each do |sample|
      rule "values", sample.amounts.size == profile.types.size
      rule "labels", sample.labels.size + series.size + 1 <= 30
      rule "label", sample.labels.all? { |key, value| key.match?(/\A(?!__)[\w.]{1,1024}\z/) && value.bytesize <= 2048 }
    end
  end

  def pprof(message)
    strings = message.all(6).map { _1.force_encoding("UTF-8") }
    rule "strings", strings.first == "" && strings.all?(&:valid_encoding?)
    names = message.messages(5).to_h { [_1[1], strings.fetch(_1[2])] }
    places = message.messages(4).to_h { [_1[1], names.fetch(_1.messages(4).first[1])] }
    rule "ids", !names.key?(0) && !places.key?(0)
    samples = message.messages(2).map do |sample|
      labels = sample.messages(3).reject { _1[2].zero? }.to_h { [strings[_1[1]], strings[_1[2]]] }
      Sample.new(places.fetch_values(*sample.numbers(1)), sample.numbers(2), labels)
    end
    Pprof.new(message.messages(1).map { strings[_1[1]] }, samples, message[9])
  end

  # Gives the resource's attributes, the total of each type, and the links' ids in hex.
  def otlp(upload)
    rule "type", upload.headers["content-type"] == "application/x-protobuf"
    rule "encoding", (upload.headers["content-encoding"] == "gzip") == upload.body.start_with?("\x1f\x8b".b)
    message = upload.message
    dictionary = message.messages(2).first
    raise Overload, "burst" if message.size > BURST_BYTES

    rule "zero entries", (1..7).all? { dictionary.all(_1).any? } && dictionary.all(5).first == ""
    profiles = message.messages(1).flat_map { _1.messages(2) }.flat_map { _1.messages(2) }
    rule "one value", profiles.flat_map { _1.messages(2) }.all? { _1.numbers(4).size == 1 }
    totals = Hash.new(0)
    profiles.each { |profile| totals[dictionary.all(5)[profile.messages(1).first[1]]] += profile.messages(2).sum { _1.numbers(4).sum } }
    resource = message.messages(1).first.messages(1).first.messages(1).to_h { [_1[1], _1.messages(2).first[1]] }
    {resource:, totals:, links: dictionary.messages(4).drop(1).map { [_1[1].unpack1("H*"), _1[2].unpack1("H*")] }}
  end
end
