# frozen_string_literal: true

# Methods whose lines have known shares of their time. Each is one loop with three lines, which repeat the same work
# 1, 2 and 4 times as often, so a line is never far from the next.
class LineShares
  WEIGHTS = {4 => 1, 5 => 2, 6 => 4}.freeze # by line
  LINES = 1..10
  UNIT = 5 # repeats for a weight of 1, beside which the loop itself is little
  # Each repeat calls methods of its own. With many callers, the CPU would foresee some returns better than others.
  KINDS = {
    elements: "t = @numbers[@numbers[t]]",
    calls: "t = step_N(t)",
    blocks: "t = pass_N(t) { _1 * 31 % 1009 * 37 % 1009 * 41 % 1009 * 43 % 1009 }",
    allocations: "t = [t, i, t].last"
  }.freeze

  def initialize
    @numbers = Array.new(1009) { (_1 * 7 + 1) % 1009 }
  end

  def self.define_callees
    (1..WEIGHTS.values.sum * UNIT).each do |repeat|
      class_eval("def step_#{repeat}(t) = (t * 31 + 7) % 1009; def pass_#{repeat}(t) = yield(t)", __FILE__, __LINE__)
    end
  end
  define_callees

  KINDS.each do |name, work|
    repeat = 0
    class_eval(<<~RUBY, "#{name}.rb", LINES.first) # standard:disable Style/EvalWithLocation
      def #{name}(turns)
        t = i = 1
        while i < turns
          #{WEIGHTS.values.map { ([work] * _1 * UNIT).join("; ") }.join("\n").gsub("_N") { "_#{repeat += 1}" }}
          i += 1
        end
        t
      end
    RUBY
  end

  def self.cpu = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID)

  # Spends so many seconds on each kind, and yields every few milliseconds.
  def self.run(kinds, seconds)
    lines = new
    kinds.each do |kind|
      stop = cpu + seconds
      while cpu < stop
        40.times { lines.send(kind, 3) } # enough calls to have it compiled
        10.times { lines.send(kind, 1000) }
        yield if block_given?
      end
    end
  end
end
