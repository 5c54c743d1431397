# frozen_string_literal: true

# Profiles this process until it exits, with options from RBSIGHT_* variables. `rbsight run` has every Ruby load this
# file, so it must parse on any Ruby, raise nothing, and require no library: that could activate a gem in
# another version than the program's bundle wants.

unless defined?(Rbsight::Session)
  load File.expand_path("extension.rb", File.dirname(__FILE__))
  if Rbsight::Extension.activate
    require_relative "api"
  else
    Rbsight::Extension.tell("process #{Process.pid} runs unprofiled: #{Rbsight::Extension.problem}")
    # The program may bring a copy of the gem that does suit its Ruby.
    Rbsight.send(:remove_const, :Extension)
    Object.send(:remove_const, :Rbsight) if Rbsight.constants.empty?
  end
end

require_relative "autostart" if defined?(Rbsight::Session) && !defined?(Rbsight::Autostart)
