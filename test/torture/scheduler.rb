# frozen_string_literal: true

# A fiber scheduler for fibers that only sleep.
class Scheduler
  def initialize = @sleepers = []

  def fiber(&) = Fiber.new(blocking: false, &).tap(&:resume)

  def kernel_sleep(seconds)
    @sleepers << [Fiber.current, seconds]
    Fiber.yield
  end

  def close
    until @sleepers.empty?
      fiber, seconds = @sleepers.shift
      sleep seconds if @sleepers.size % 8 == 0
      fiber.resume
    end
  end

  # Ruby wants these to exist.
  %i[block unblock io_wait fiber_interrupt].each { |hook| define_method(hook) { |*| raise NotImplementedError, hook.to_s } }
end
