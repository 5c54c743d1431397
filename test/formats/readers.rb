# frozen_string_literal: true

require "json"
require "stringio"
require "zlib"

# Just enough of each format to get its amounts back, with no other tool. Most give a Hash from the names of a stack,
# root first, to the amount of the report's metric in the format's own unit.
module Readers
  # A protobuf message, whose fields go by number.
  class Message
    def initialize(bytes)
      @fields = Hash.new { |fields, number| fields[number] = [] }
      io = StringIO.new(bytes)
      until io.eof?
        number, type = Readers.varint(io).divmod(8)
        @fields[number] << (if type.zero?
                              Readers.varint(io)
                            else
                              io.read((type == 1) ? 8 : Readers.varint(io))
        end)
      end
    end

    def [](number) = @fields[number]

    def number(number) = self[number].first || 0

    def all(number) = self[number].map { Message.new(_1) }

    def one(number) = all(number).first

    def packed(number) = StringIO.new(self[number].join).then { |io| [].tap { _1 << Readers.varint(io) until io.eof? } }
  end

  module_function

  def varint(io) = (0..).step(7).reduce(0) { |sum, shift| ((byte = io.readbyte) < 128) ? (break sum | byte << shift) : sum | (byte - 128) << shift }

  def sum(pairs) = pairs.each_with_object(Hash.new(0)) { |(key, value), sums| sums[key] += value }.reject { _2.zero? }

  def collapsed(text) = sum(text.scan(/^(.*) (\d+)$/).map { [_1.split(";"), Integer(_2)] })

  # A box's own amount is what its children leave.
  def flamegraph(text)
    path = []
    boxes = text.scan(/data-place="\d+ (\d+) (\d+)" data-name="(.*?)"/).drop(1).flat_map do |size, depth, name|
      path = path.first(Integer(depth) - 1) << name
      [[path, Integer(size)], [path[..-2], -Integer(size)]]
    end
    sum(boxes).except([])
  end

  def firefox(text)
    sum(JSON.parse(text)["threads"].flat_map do |thread|
      stacks = thread["stackTable"]["prefix"].zip(thread["stackTable"]["frame"]).each_with_object([]) do |(prefix, frame), rows|
        name = thread["funcTable"]["name"].fetch(thread["frameTable"]["func"].fetch(frame))
        rows << [*(prefix && rows.fetch(prefix)), thread["stringArray"].fetch(name)]
      end
      thread["samples"]["stack"].map { stacks.fetch(_1) }.zip(thread["samples"]["weight"])
    end)
  end

  def speedscope(text)
    file = JSON.parse(text)
    names = file["shared"]["frames"].map { _1["name"] }
    sum(file["profiles"].flat_map { |profile| profile["samples"].map { names.values_at(*_1) }.zip(profile["weights"]) })
  end

  # The first value counts samples.
  def pprof(bytes)
    file = Message.new(Zlib.gunzip(bytes))
    functions = file.all(5).to_h { [_1.number(1), file[6].fetch(_1.number(2))] }
    locations = file.all(4).to_h { [_1.number(1), functions.fetch(_1.one(4).number(1))] }
    sum(file.all(2).map { [locations.fetch_values(*_1.packed(1).reverse), _1.packed(2)[1]] })
  end

  def otlp(bytes, type)
    request = Message.new(bytes)
    dictionary = request.one(2)
    functions = dictionary.all(3).map { dictionary[5].fetch(_1.number(1)) }
    locations = dictionary.all(2).map { functions.fetch(_1.one(3)&.number(1) || 0) }
    stacks = dictionary.all(7).map { locations.values_at(*_1.packed(1).reverse) }
    profiles = request.all(1).flat_map { _1.one(2).all(2) }.select { dictionary[5][_1.one(1).number(1)] == type }
    sum(profiles.flat_map { _1.all(2) }.map { [stacks.fetch(_1.number(1)), _1.packed(4).sum] })
  end

  def html(text, metric)
    header, body = Zlib.gunzip(text[/<script id="data".*?>(.*?)</, 1].unpack1("m")).b.split("\0", 2)
    header = JSON.parse(header)
    read = ->(table, *names) { names.map { column(body, header["tables"].fetch(table), _1) } }
    names, = read.call("functions", "name")
    functions, = read.call("frames", "function")
    stacks = read.call("stacks", "returns", "frame").transpose.drop(1).each_with_object([[]]) do |(returns, frame), rows|
      rows << [*rows.last.first(rows.last.size - returns), header["strings"][names[functions[frame]]]]
    end
    events = read.call(header["metrics"].find { _1["name"] == metric }["table"], "stack", metric).transpose
    sum(events.filter_map { |stack, value| [stacks.fetch(stack), value] if value.positive? })
  end

  def column(body, table, name)
    offset = table["columns"].fetch(name)["offset"]
    io = offset && StringIO.new(body.byteslice(offset..))
    Array.new(table["rows"]) { io ? varint(io) : 0 }
  end

  # Each function's own and inclusive cost. As in callgrind_annotate, the latter is that of the calls to it, if any.
  def callgrind(text)
    names = {}
    own, calls_from, calls_to = Array.new(3) { Hash.new(0) }
    function = callee = nil
    text.each_line do |line|
      case line
      when /^fn=\((\d+)\) ?(.*)/ then function = (names[$1] ||= $2)
      when /^cfn=\((\d+)\) ?(.*)/ then callee = (names[$1] ||= $2)
      when /^\d+ (\d+)/
        (callee ? calls_from : own)[function] += Integer($1)
        calls_to[callee] += Integer($1) if callee
        callee = nil
      end
    end
    [own, sum([*own, *calls_from]).merge(calls_to).except("(root)")]
  end

  # What each sample stands for, and how many there are.
  def perfetto(bytes)
    packets = Message.new(bytes).all(1)
    each = packets.lazy.flat_map { _1.one(11)&.all(4) || [] }.find { _1[10] == ["each"] }
    [each.number(3), packets.count { _1[66].any? }]
  end
end
