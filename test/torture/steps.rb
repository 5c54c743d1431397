# frozen_string_literal: true

require "objspace"
require "rbconfig"
require "timeout"
require "zlib"
require_relative "scheduler"

# It warns that it is obsolete.
verbose, $VERBOSE = $VERBOSE, nil
require "continuation"
$VERBOSE = verbose

# Each step adds up the numbers from 1 to `count` in a roundabout way of its own, so a wrong sum shows that
# something has changed the program. Any of them may run beside any other.
module Steps
  PROFILED = defined?(Rbsight)
  FEATURES = %i[timeline alloc heap native fibers].freeze
  PRODUCTION = Mutex.new
  TAKING = Mutex.new
  SIGNALLING = Mutex.new
  SIGNALLED = Queue.new

  module Decorator
    def decorated = Steps.churn(flatten.first)
  end

  # A timeout of the main thread's would otherwise cut the handler short.
  trap("USR1") { Thread.handle_interrupt(Object => :never) { SIGNALLED << Steps.in_session(1) { Steps.churn(1) } } }

  class << self
    def threads(count) = (1..count).map { |number| Thread.new { churn(number).tap { walk(number) } } }.sum(&:value)

    def queues(count)
      queue = SizedQueue.new(1)
      producer = Thread.new { (1..count).each { |number| 20.times { queue << number } } }
      Array.new(count * 20) { queue.pop }.sum.tap { producer.join } / 20
    end

    def locks(count)
      lock = Mutex.new
      total = 0
      (1..count).map { |number| Thread.new { lock.synchronize { total += churn(number).tap { sleep 0.0005 } } } }.each(&:join)
      total
    end

    def kills(count)
      sum(count) do |number|
        victim = Thread.new { number.odd? ? sleep : loop { churn(number).tap { Thread.pass } } }
        Thread.pass if number % 3 == 0
        victim.kill.join
        number
      end
    end

    def timeouts(count)
      sum(count) do |number|
        Timeout.timeout(0.001) { sleep }
      rescue Timeout::Error
        number
      end
    end

    def pipes(count)
      IO.pipe do |reader, writer|
        sender = Thread.new { (1..count).each { writer.puts(churn(_1)) } }
        sum(count) { IO.select([reader]) && Integer(reader.gets) }.tap { sender.join }
      end
    end

    def without_gvl(count) = sum(count) { Zlib.inflate(Zlib.deflate(Random.new(_1).bytes(_1 * 2000))).size / 2000 }

    def ractors(count) = in_ractors(count) { |numbers| numbers.sum { Steps.churn(_1) } }

    def busy_ractors(count)
      in_ractors(count) { |numbers| numbers.map { |number| Thread.new { Steps.churn_in_fiber(number) } }.sum(&:value) }
    end

    def fibers(count)
      (1..count).map { |number| Fiber.new { labelled(number) { 20.times { Fiber.yield(churn(number, 20)) } } } }
        .then { |fibers| Array.new(10) { fibers.sum(&:resume) }.last }
    end

    def scheduled_fibers(count)
      total = 0
      Thread.new do
        Fiber.set_scheduler(Scheduler.new)
        (1..count).each { |number| Fiber.schedule { labelled(number) { 3.times { sleep 0.0002 }.then { churn(number) }.then { total += _1 } } } }
        nil # Ruby 3.1 and 3.2 hide a thread's value from the GC while its scheduler closes.
      end.join
      total
    end

    # A continuation writes an older stack over the thread's own.
    def continuations(count)
      sum(count) { |number| Array.new(10) { descend(40) { callcc { |way_back| descend(40) { way_back.call(churn(number, 20)) } } } }.last }
    end

    def forks(count)
      IO.pipe do |reader, writer|
        child = fork do
          writer.puts(threads(count))
          count.odd? ? exit!(0) : exit
        end
        reap(child)
        Integer(reader.gets)
      end
    end

    def daemons(count)
      IO.pipe do |reader, writer|
        reap(fork { Process.daemon(true, true).then { writer.puts(evals(count)) } })
        writer.close
        Integer(reader.gets)
      end
    end

    def spawns(count) = Integer(IO.popen([RbConfig.ruby, "--disable-gems", "-e", "p (1..#{count}).sum"], &:read))

    # The new program is a Ruby too, so it is profiled under the same pid.
    def execs(count)
      IO.pipe do |reader, writer|
        reap(fork { exec(RbConfig.ruby, "--disable-gems", "-e", "p #{threads(count)}", out: writer) })
        Integer(reader.gets)
      end
    end

    def failed_execs(count)
      sum(count) do |number|
        (number % 16 == 1) ? exec("/nonexistent/program") : churn(number)
      rescue Errno::ENOENT
        number
      end
    end

    def evals(count)
      sum(count) do |number|
        source = "def call#{number} = [1].sum { 'a' =~ /a/ && Steps.churn(#{number}) }"
        Class.new { class_eval(source, "generated#{number}.rb") }.new.public_send(:"call#{number}")
      end
    end

    # The entry of a sampled method leads to the singleton class, and from there to the object and all that it holds.
    def singletons(count) = sum(count) { |number| Array.new(300) { [number] }.extend(Decorator).decorated }

    # A binding moves the locals of every frame to the heap.
    def bindings(count) = sum(count) { |number| descend(100) { binding.local_variable_get(:number) } }

    def deep_stacks(count) = sum(count) { |number| descend((number % 16 == 1) ? 2200 : 50) { churn(number) } }

    def overflows(count)
      descend(-1) { 0 }
    rescue SystemStackError
      sum(count) { churn(_1) }
    end

    def exceptions(count)
      sum(count) do |number|
        catch(:done) { descend(30) { raise IOError } }
      rescue IOError
        churn(number)
      ensure
        churn(number)
      end
    end

    def collections(count) = sum(count) { |number| churn(number).tap { GC.start(full_mark: number % 32 == 1, immediate_sweep: false) if number % 8 == 1 }.tap { walk(number) } }

    def compactions(count) = sum(count) { |number| churn(number).tap { GC.compact if number % 24 == 1 }.tap { walk(number) } }

    def finalizers(count) = sum(count) { |number| churn(number).tap { 20.times { ObjectSpace.define_finalizer(Object.new, FINALIZER) } } }

    def heap_dumps(count) = File.open(File::NULL, "w") { ObjectSpace.dump_all(output: _1) }.then { sum(count) { churn(_1) } }

    def tracing(count) = TracePoint.new(:call, :c_return) { _1.lineno }.enable(target_thread: Thread.current) { sum(count) { churn(_1, 20) } }

    def signals(count) = sum(count) { |number| (number % 8 == 1) ? number * signal_self : churn(number) }

    def labels(count) = sum(count) { |number| labelled(number) { labelled(-number) { churn(number) } } }

    def sessions(count) = (1..count).each_slice(8).sum { |numbers| in_session(numbers.first + count) { numbers.sum { churn(_1) } } }

    # Continuous mode, which is paused and resumed, and requests that are all slow enough to keep.
    def requests(count)
      PRODUCTION.synchronize do
        next sum(count) { churn(_1) } unless PROFILED

        continuous = Rbsight.continuous(dir: "periods", period: 1, rate: 10_000)
        slow = Rbsight.keep_slow(over: 0, per_minute: 3, rate: 10_000)
        sum(count) do |number|
          continuous.pause.resume if number % 16 == 0
          Rbsight.request(endpoint: "number #{number}") { churn(number) }
        end.tap { [slow, continuous].each(&:stop) }
      end
    end

    # Returns `number`, after some work that allocates.
    def churn(number, rounds = 300) = Array.new(rounds) { "#{number} #{_1}" }.map(&:to_i).max

    # Before Ruby 4.0, Ractors share the pool of fibers' stacks without a lock.
    def churn_in_fiber(number) = (RUBY_VERSION >= "4.0") ? Fiber.new { churn(number) }.resume : churn(number)

    # The bits of `choice` pick the session's features.
    def in_session(choice)
      return yield unless PROFILED

      features = FEATURES.each_with_index.to_h { |feature, bit| [feature, choice[bit] == 1] }
      features.delete(:native) if ENV["TORTURE_NO_NATIVE"]
      session = Rbsight.start(rate: 10_000, threads: ([Thread.current] if choice % 3 == 0), **features)
      yield.tap { session.stop.then { _1.summary if choice % 4 == 0 } }
    end

    private

    FINALIZER = proc {}

    def sum(count, &) = (1..count).sum(&)

    def descend(depth, &) = depth.zero? ? yield : descend(depth - 1, &)

    # Before Ruby 4.0, two threads that wait for Ractors at once hang.
    def in_ractors(count, &work)
      ractors = (1..count).each_slice(16).map { Ractor.new(_1, &work) }
      ractors.sum { |ractor| ractor.respond_to?(:value) ? ractor.value : TAKING.synchronize { ractor.take } }
    end

    # With --heap it starts a walk of the heap, which goes on beside the other steps.
    def walk(number) = PROFILED && number % 16 == 1 && Rbsight.record_holders

    def labelled(number, &) = PROFILED ? Rbsight.label(number: number, &) : yield

    def reap(pid) = Process.wait2(pid).last.then { raise "child: #{_1}" unless _1.success? }

    # One at a time, since the kernel merges signals that are pending. To Ruby, a wait for one looks like a deadlock.
    def signal_self
      SIGNALLING.synchronize do
        Process.kill("USR1", Process.pid)
        sleep 0.001 while SIGNALLED.empty?
        SIGNALLED.pop
      end
    end
  end
end
