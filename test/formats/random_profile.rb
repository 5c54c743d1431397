# frozen_string_literal: true

# Random events, a metric and filters, and the amounts that follow from them, worked out apart from rbsight.
class RandomProfile
  METRICS = %w[cpu wall gc gvl-wait gvl-caused fiber-wait waits alloc-objects alloc-bytes heap-objects heap-bytes].freeze
  THREADS = %w[web-1 web-2 mailer].freeze
  FRAMES = ["A#a a.rb:11", "A#a a.rb:12", "A#b a.rb:21", "B#c b.rb:11", "Array#each", "Kernel#sleep", "write [native]",
    "Gem#d /gems/gem-1.0/d.rb:11"].freeze
  KINDS = [*%i[holding holding native gc ready blocked].map { [:time, _1] },
    *%i[spell span fiber_wait allocation heap].map { [_1, :unknown] }].freeze
  CENSUSES_MS = [4000, 8000].freeze
  MS = 1_000_000

  Event = Struct.new(:pid, :thread, :kind, :activity, :from_ms, :ms, :weight, :times, :frames, :page, :by, :by_frames)

  attr_reader :metric, :pids

  def initialize(seed)
    @random = Random.new(seed)
    @metric = METRICS[seed % METRICS.size]
    @pids = (100..pick(100..102)).to_a
    @stacks = pick(5..60).times.each_with_object([[]]) { |_, stacks| stacks << pick(stacks) + Array.new(pick(1..4)) { pick(FRAMES) } }
    @events = Array.new(pick(300..600)) { random_event }
    choose_filters
    choose_filters while expected_stacks.empty?
  end

  def time? = METRICS.index(metric) < METRICS.index("waits")

  def thread_count = pids.size * THREADS.size

  def options
    filters = {pid: @pid, thread: @glob, label: @page && "page=#{@page}", from: @window&.begin&.fdiv(1000), to: @window&.end&.fdiv(1000)}
    {metric:, **filters.compact}.flat_map { ["--#{_1}", _2.to_s] }
  end

  # For AnalysisTest#record.
  def script(pid)
    events = @events.select { _1.pid == pid }
    proc do
      events.each do |row|
        event row.kind, row.thread, activity: row.activity, at: row.from_ms/1000r, seconds: row.ms/1000r, weight: row.weight,
          count: row.times, samples: 1, frames: row.frames, labels: {page: row.page}, by: row.by, by_frames: row.by_frames, name: "x"
      end
    end
  end

  # From the names of each stack to its amount, in nanoseconds, bytes or a count.
  def expected_stacks
    @events.each_with_object(Hash.new(0)) do |event, stacks|
      thread, frames = (metric == "gvl-caused") ? [event.by, event.by_frames] : [event.thread, event.frames]
      next unless (amount = amount_of(event)) && selected?(event, thread) && (amount = within_window(event, amount)).positive?

      stacks[frames.empty? ? ["(unsampled)"] : frames.map { _1.split.first }] += amount
    end
  end

  private

  def pick(choices) = choices.is_a?(Range) ? @random.rand(choices) : choices.sample(random: @random)

  def sometimes = (yield if pick(1..3) == 1)

  def random_event
    kind, activity = pick(KINDS)
    ms = pick(1..400)
    weight = (kind == :time) ? ms * pick(0..4) * MS / 4 : pick(1..99_999)
    cause = (activity == :ready) ? [pick(THREADS), pick(@stacks)] : [nil, []]
    Event.new(pick(pids), pick(THREADS), kind, activity, (kind == :heap) ? pick(CENSUSES_MS) : pick(0..9000), ms, weight,
      pick(0..9), pick(@stacks), pick(1..3), *cause)
  end

  # Counts in a window are rounded, so only times get one. Each process has a clock of its own, a few nanoseconds off.
  def choose_filters
    @pid = sometimes { pick(pids) }
    @glob = sometimes { pick(["web-*", *THREADS]) }
    @page = sometimes { pick(1..3) }
    @window = (pick(1..4000)..pick(5000..9000) if time? && pids.one?)
  end

  def selected?(event, thread)
    [nil, event.pid].include?(@pid) && [nil, event.page].include?(@page) && File.fnmatch?(@glob || "*", thread)
  end

  def within_window(event, amount)
    return amount unless @window

    amount * ((event.from_ms + event.ms).clamp(@window) - event.from_ms.clamp(@window)) / event.ms
  end

  def last_census_ms(pid) = @events.select { _1.kind == :heap && _1.pid == pid }.map(&:from_ms).max

  def amount_of(event)
    case [metric, event.kind, event.activity]
    in ["cpu", :time, _] | ["alloc-bytes", :allocation, _] then event.weight
    in ["wall", :time, _] | ["gc", :time, :gc] | ["gvl-wait" | "gvl-caused", :time, :ready] | ["fiber-wait", :fiber_wait, _] then event.ms * MS
    in ["waits", :time, :blocked] | ["alloc-objects", :allocation, _] then event.times
    in [/heap/, :heap, _] if event.from_ms == last_census_ms(event.pid) then (metric == "heap-bytes") ? event.weight : event.times
    else nil
    end
  end
end
