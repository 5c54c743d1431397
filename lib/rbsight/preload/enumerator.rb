# frozen_string_literal: true

# `rbsight run` puts this directory in the load path, and -renumerator in RUBYOPT. That feature is built into Ruby, so
# one that cannot read this file starts all the same. Any Ruby may get here, so the syntax is Ruby 2's.

begin
  $LOAD_PATH.reject! { |directory| directory.to_s.b.end_with?("/rbsight/preload") }
  require File.expand_path("../auto", File.dirname(__FILE__))
rescue ScriptError, StandardError => error
  begin
    # Not Kernel#warn, which programs silence or make raise.
    $stderr.write("rbsight: process #{Process.pid} runs unprofiled: #{error.message.lines.first.to_s.chomp}\n")
  rescue IOError, SystemCallError
    nil
  end
end
