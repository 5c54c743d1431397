# frozen_string_literal: true

require_relative "sampler_helper"

class MemoryTest < SamplerTest
  def setup = skip_if_portable("memory profiles")

  # The rows of a report's "allocations" or "heap", by function and class.
  def sites(section, *filters, file: RECORDING)
    rows = report(*filters, file:).dig(section, "sites") || []
    rows.to_h { [_1.values_at("function", "class"), _1] }
  end

  def under(name, metric, *filters, file: RECORDING) = total_under(stacks(metric, *filters, file:), name)

  def findings(kind) = report["findings"].select { _1["kind"] == kind }

  def profile_example(name, flag, seconds)
    rbsight!("run", "-q", "-o", RECORDING, flag, "--", RUBY, example(name), env: {"DURATION" => seconds.to_s})
  end
end
