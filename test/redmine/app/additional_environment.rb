# frozen_string_literal: true

# Redmine evaluates this file in its application's class, just after the Gemfile's gems are required.

require "rbsight/rails" if ENV["REDMINE_RBSIGHT"]

config.paths["log"] = ENV["REDMINE_LOG"] if ENV["REDMINE_LOG"]
config.log_level = ENV["REDMINE_LOG_LEVEL"] if ENV["REDMINE_LOG_LEVEL"]
