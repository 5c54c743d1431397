# frozen_string_literal: true

target :lib do
  signature "sig"
  check "lib"
  # These only hook into other gems, which bring no signatures.
  ignore "lib/puma", "lib/rbsight/routers", "lib/rbsight/testing",
    *%w[active_job active_record excon faraday minitest net_http opentelemetry rails redis rspec sidekiq].map { "lib/rbsight/#{_1}.rb" }
end
