# frozen_string_literal: true

# Describes one process's recording for test/programs/compose_recording.c, which writes it with the real writer.
# Times are seconds. A stack is an array from the root: "Name file:line" for Ruby code, a bare name for a C method,
# "name [native]" for a native frame and "(name)" for a marker. A relative file is under the directory.
# "file:line@first" gives the first line of the method or block, which is otherwise the line rounded down to tens.
class Scene
  KINDS = %i[time spell span counter fiber_wait allocation heap crash samples paging holder held raise constant].freeze
  ACTIVITIES = %i[unknown holding native gc ready blocked starved].freeze
  START = 1000

  def initialize(pid: 100, title: "ruby app.rb", seconds: 10, at: nil, finished: true, directory: "/app", host: nil)
    @words = []
    @made = {}
    @threads = {}
    @clocks = Hash.new(0)
    @seconds = seconds
    @finished = finished
    order "process", pid, instant(0)
    order "clock", (at.to_r * 10**9).to_i - instant(0) if at
    order "property", "title", title
    order "property", "directory", directory
    order "property", "host", host if host
    @directory = directory
  end

  # A Symbol stands for a thread without a name.
  def thread(name, ractor: 0, ractor_name: "", from: nil, to: nil)
    @threads[name] ||= (@threads.size + 1).tap do |serial|
      order "thread", serial, name.is_a?(String) ? name : "", (name == :main) ? 1 : 0, ractor, ractor_name,
        *[from, to].map { _1 ? instant(_1) : 0 }
    end
  end

  def run(thread, seconds, frames, activity: :holding, samples: (seconds * 250).round, **fields)
    spend(thread, activity, seconds, frames, weight: ns(seconds), samples:, **fields)
  end

  def collect(thread, seconds, frames) = run(thread, seconds, frames, activity: :gc)

  def block(thread, seconds, frames, count: 1, **fields) = spend(thread, :blocked, seconds, frames, count:, **fields)

  def await_gvl(thread, seconds, frames, count: 1, **fields) = spend(thread, :ready, seconds, frames, count:, **fields)

  # Counts what the block spends on the thread as one request. The block is given the labels to spend it under.
  def request(thread, endpoint)
    from = @clocks[thread]
    yield({endpoint:})
    event(:span, thread, at: from, seconds: @clocks[thread] - from, count: 1, name: "request", labels: {endpoint:})
  end

  # One request's runs of a statement, each of `seconds`, and the wait for them. Without labels, they are in no request.
  def query(thread, text, seconds, frames, times: 1, labels: {}, kind: "query", wait: true)
    counted = labels.empty? ? {} : {repeats: times, requests: 1}
    event(:span, thread, at: @clocks[thread], seconds: seconds * times, count: times, longest: seconds, name: kind,
      attributes: {text:}, frames:, labels:, **counted)
    block(thread, seconds * times, [*frames, "IO#wait_readable"], count: times, labels:) if wait
  end

  # A file that is loaded, or an initializer. Those of the block are part of it.
  def boot_step(file, seconds, loading, frames, kind: "require", **attributes)
    parent = @boot_step
    node = @boot_step = "#{parent}:#{file}"
    yield if block_given?
    @boot_step = parent
    event(:span, seconds:, weight: ns(loading), count: 1, name: kind, frames:, attributes: {parent:, node:, file:, **attributes}.compact)
  end

  def event(kind, thread = :main, at: 0, seconds: 0, activity: :unknown, weight: 0, count: 0, samples: 0, frames: [],
    labels: {}, name: "", attributes: {}, by: nil, by_frames: [], lock: 0, longest: 0, repeats: 0, requests: 0)
    order "event", KINDS.index(kind), ACTIVITIES.index(activity), instant(at), ns(seconds), weight, count, samples,
      thread ? thread(thread) : 0, stack(frames), label_set(labels), name, label_set(attributes), by ? thread(by) : 0,
      stack(by_frames), lock, ns(longest), repeats, requests
  end

  def order(name, *words) = @words.push(*words, "!#{name}")

  def to_input
    ending = [*("!end" if @finished), instant(@seconds), "!flush"]
    (@words + ending).map { "#{_1}\0".b }.join
  end

  private

  def ns(seconds) = (seconds * 1e9).round

  def instant(seconds) = ns(START + seconds)

  # Each thread's time follows on from its last.
  def spend(thread, activity, seconds, frames, **fields)
    event(:time, thread, at: @clocks[thread], seconds:, activity:, frames:, **fields)
    @clocks[thread] += seconds
  end

  def make(*order) = @made[order] ||= (@made.size + 1).tap { order(*order) }

  def label_set(labels) = labels.reduce(0) { |parent, (key, value)| make("labels", parent, key, value) }

  def stack(frames) = frames.reduce(0) { |parent, frame| make("stack", parent, *describe(frame.b)) }

  # The name, file, line, first line and kind.
  def describe(frame)
    case frame
    when /\A(.*) (\S+):(\d+)(?:@(\d+))?\z/m then [$1, $2.start_with?("/", "<", "(") ? $2 : "#{@directory}/#{$2}", $3, $4 || [$3.to_i / 10 * 10, 1].max, 0]
    when /\A(.*) \[native\]\z/ then [$1, "", 0, 0, 2]
    when /\A\(/ then [frame, "", 0, 0, 4]
    else [frame, "", 0, 0, 1]
    end
  end
end
