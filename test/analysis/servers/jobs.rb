# frozen_string_literal: true

# A Rails application whose queue, solid_queue or good_job, is given one job and then waits for more. The job waits
# for a pipe, and leaves the file "done".
queue = ARGV.shift
require "rails"
require "active_record/railtie"
require "active_job/railtie"
require queue

class Jobs < Rails::Application
  config.root = Dir.pwd
  config.eager_load = false
  config.logger = Logger.new(File::NULL)
end
Jobs.config.active_job.queue_adapter = queue.to_sym
Jobs.initialize!

class Delivery < ActiveJob::Base
  def perform
    IO.pipe { |reader, _writer| reader.wait_readable(0.3) }
    File.write("done", "")
  end
end

home = Gem.loaded_specs.fetch(queue).full_gem_path
ActiveRecord::Migration.verbose = false
if queue == "solid_queue"
  load "#{home}/lib/generators/solid_queue/install/templates/db/queue_schema.rb"
  Delivery.perform_later
  SolidQueue::Supervisor.start
else
  template = ERB.new(File.read("#{home}/lib/generators/good_job/templates/install/migrations/create_good_jobs.rb.erb"))
  File.write("migration.rb", template.result_with_hash(migration_version: "[7.2]"))
  load "migration.rb"
  CreateGoodJobs.migrate(:up)
  Delivery.perform_later
  FileUtils.mkdir_p("config")
  FileUtils.touch("config/environment.rb")
  GoodJob::CLI.start(["start"])
end
