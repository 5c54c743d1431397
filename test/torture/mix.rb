# frozen_string_literal: true

module Torture
  # What a seed stands for on one Ruby: a command, how to profile it, and what it must print.
  class Mix
    PROGRAM = File.join(__dir__, "program.rb")
    STEPS = %w[threads queues locks kills timeouts pipes without_gvl fibers scheduled_fibers forks daemons spawns execs failed_execs
      evals singletons bindings deep_stacks exceptions collections finalizers signals labels sessions sessions requests].freeze
    # Beside other threads, these sometimes crash or hang Ruby itself.
    ROUGH_STEPS = %w[ractors busy_ractors compactions compactions continuations overflows heap_dumps tracing].freeze
    FEATURES = [%w[--timeline], %w[--alloc --alloc=1 --alloc=16], %w[--heap], %w[--native --native=all], %w[--fibers],
      %w[--crash-report=crashes]].freeze
    ENDINGS = %w[exit exit! exec at_exit].freeze
    EXIT_STATUS = 7

    attr_reader :seed, :ruby, :env, :options

    def initialize(seed, ruby, rough: true)
      @seed = seed
      @ruby = ruby
      random = Random.new(seed)
      steps = rough ? STEPS + ROUGH_STEPS : STEPS
      @lanes = Array.new(random.rand(1..4)) { Array.new(random.rand(1..3)) { [steps.sample(random:), random.rand(8..48)] } }
      keep_apart
      @ending = ENDINGS.sample(random:)
      @jit = [nil, *ruby.jits].then { _1[random.rand(6) % _1.size] }
      @env = %w[RUBY_MN_THREADS TORTURE_AUTO_COMPACT].to_h { [_1, ("1" if random.rand(5).zero? && rough)] }
      # --native holds the rate down to the kernel's tick, so not every mix can have everything.
      features = random.rand(2).zero? ? FEATURES : FEATURES.select { random.rand(2).zero? }
      @options = ["--rate=10000", *features.map { _1.sample(random:) }]
      @options << "--no-signals" if random.rand(6).zero?
    end

    def command
      jit = @jit ? ["--#{@jit}", "--#{@jit}-call-threshold=2"] : []
      # Ruby 3.1 would clear 256 MB at each start.
      jit << "--yjit-exec-mem-size=16" if @jit == "yjit"
      [ruby.path, "--disable-gems", "-W:no-experimental", *jit, PROGRAM, @ending, *@lanes.map { |lane| lane.map { _1.join(":") }.join(",") }]
    end

    def output = "#{@lanes.flatten(1).map { |_, count| (1..count).sum }.join(" ")}\n"

    def native? = options.grep(/\A--native/).any? || has?(/sessions/)

    private

    # These pairs crash or hang Ruby so often that the mix would show nothing.
    def keep_apart
      replace("heap_dumps" => "collections") if has?(/ractors/)
      # A trap handler that overflows the stack never answers.
      replace("overflows" => "deep_stacks") if has?(/signals/)
      replace("forks" => "threads", "daemons" => "evals", "execs" => "spawns") if has?(/ractors/) && ruby.version.start_with?("3.3.", "3.4.")
      replace("fibers" => "labels", "scheduled_fibers" => "locks") if has?(/\A(forks|daemons|execs)/) && ruby.version < "3.3"
    end

    def has?(pattern) = @lanes.flatten.grep(pattern).any?

    def replace(milder) = @lanes.flatten(1).each { _1[0] = milder.fetch(_1[0], _1[0]) }
  end
end
