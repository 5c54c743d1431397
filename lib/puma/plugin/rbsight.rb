# frozen_string_literal: true

require "puma/plugin"
require_relative "../../rbsight"

# `plugin :rbsight` starts continuous mode before the workers are forked, so the master uploads for them all.
Puma::Plugin.create do
  def start(_launcher)
    Rbsight::Continuous.start_from_environment(always: true)
  end
end
