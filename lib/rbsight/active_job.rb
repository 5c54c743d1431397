# frozen_string_literal: true

require_relative "active_record"

module Rbsight
  # Labels and counts each job, with its callbacks and the loading of its arguments.
  module LabelledJob
    def perform_now
      Request.measure({job: self.class.name}, nil, job_id) { super() }
    end
  end
end

ActiveSupport.on_load(:active_job) { prepend Rbsight::LabelledJob }
Rbsight::Continuous.start_from_environment
