# frozen_string_literal: true

# A command that loads a large library at its start, and hardly uses it.
require "tmpdir"

class Command
  def run
    load_plugins
    puts "usage: deploy [status|push]"
  end

  def load_plugins
    require "optparse"
    require "cloud"
  end
end

# The library is written here, so that nothing needs to be installed.
Dir.mktmpdir do |directory|
  methods = Array.new(200) { "  def call_#{_1}(options = {}) = options.merge(id: #{_1}).select { |_, value| value }\n" }.join
  200.times { File.write("#{directory}/service_#{_1}.rb", "class Service#{_1}\n#{methods}end\n") }
  File.write("#{directory}/cloud.rb", Array.new(200) { %(require_relative "service_#{_1}"\n) }.join)
  $LOAD_PATH << directory
  Command.new.run
end
