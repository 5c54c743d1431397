# frozen_string_literal: true

# Runs the Ruby snippet in ARGV[0] where it belongs: in a Gemfile, a config.ru or a script.
require "rbsight"

def work = 300_000.times.sum { _1.to_s.size }

def render_posts = work

def import(_id) = work

def recording = Rbsight.profile { Rbsight.label(endpoint: "GET /posts") { work } }

def config
  require "rbsight/rails"
  Rbsight::Railtie.config
end

def self.gem(name, **options) = require(options.fetch(:require, name))

def use(middleware, **options)
  request = {"REQUEST_METHOD" => "GET", "PATH_INFO" => "/", "QUERY_STRING" => "rbsight", "rack.session" => {"admin" => true}}
  Rbsight.profile { middleware.new(->(_env) { [200, {}, []] }, options).call(request) }
end

module Import
  def self.call = work
end

module Router
  def self.pattern_for(path) = path
end

require "rbsight/rack" if File.read(ARGV[0]).include?("Middleware")
load ARGV[0]
perform(1) if defined?(perform)
