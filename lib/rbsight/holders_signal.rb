# frozen_string_literal: true

module Rbsight
  # The signal that asks for a walk of the heap. Its handler stays, so that one that comes late ends nothing.
  module HoldersSignal
    @trapped = []

    class << self
      def listen(signal)
        return if @trapped.include?(signal)

        previous = Signal.trap(signal) { answer } #: untyped
        return @trapped << signal if %w[DEFAULT SYSTEM_DEFAULT].include?(previous)

        Signal.trap(signal, previous)
        raise Error, "the program already uses SIG#{signal}; choose another signal"
      end

      private

      def answer
        Extension.tell("process #{Process.pid} #{Rbsight.record_holders ? "is recording who holds its heap" : "cannot walk its heap now"}")
      end
    end
  end
end
