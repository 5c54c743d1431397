# frozen_string_literal: true

# Under `rbsight run`, another copy of the gem may be here first. A process has room for one sampler.
require_relative "rbsight/api" unless defined?(Rbsight::Session)
