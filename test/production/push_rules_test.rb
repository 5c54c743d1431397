# frozen_string_literal: true

require_relative "production_helper"

# What Pyroscope and Ruby's OpenTelemetry really do, where that is not what their documents suggest.
class PushRulesTest < ProductionTest
  def setup = needs_push

  def test_an_outage_drops_nothing
    [["pyroscope", Backend::INGEST_OUTAGE], ["pyroscope", [408]], ["otlp", Backend::OTLP_OUTAGE]].each_with_index do |(kind, outage), index|
      server = backend { |_, number| outage if number == 1 }
      assert_equal [1, 0, 1], push_periods("#{kind}=#{server.url}", "period.call", dir: index).values_at("sent", "dropped", "retries")
    end
  end

  def test_an_invalid_profile_is_not_sent_again_and_costs_no_other_part
    too_old = [422, {}, "profile with labels '{}' is outside of ingestion window"]
    server = backend { |_, number| too_old if number == 1 }
    assert_equal [0, 1, 0], push_periods("pyroscope=#{server.url}", "period.call").values_at("sent", "dropped", "retries")
    assert_equal [2, 1], [server.attempts.size, server.profiles("wall").size]
  end

  def test_an_upload_that_is_always_put_off_holds_up_no_other_and_is_dropped_in_the_end
    first = nil
    server = backend { |upload| [429] if (first ||= upload.body) == upload.body }
    stats = push_periods("pyroscope=#{server.url}", "period.call; (period.call; sleep 0.3) while continuous.stats[:dropped].zero?")
    assert_equal [recordings("0").size - 1, 1], stats.values_at("sent", "dropped")
    assert_equal [stats["sent"], stats["sent"] + 1], %w[cpu wall].map { server.profiles(_1).size }
  end

  def test_uploads_are_cut_to_fit_the_burst
    script("Rbsight.profile(out: 'a.rbsight', alloc: 1) { 3000.times { |n| eval(\"def m\#{n}_\#{'x' * 1000} = Object.new; m\#{n}_\#{'x' * 1000}\") } }")
    server = backend
    push("pyroscope=#{server.url}")
    assert_empty server.faults
    assert_equal collapsed("a.rbsight", "--metric", "alloc-objects").values.sum, server.profiles("alloc_objects").sum { _1.total("alloc_objects") }
  end

  def test_classes_are_bounded_and_the_heaviest_keep_their_names
    script(<<~RUBY)
      classes = Array.new(600) { Object.const_set("C\#{_1}", Class.new) }
      Rbsight.profile(out: "a.rbsight", alloc: 1) { classes.each(&:new); 50.times { classes.last.new } }
    RUBY
    server = backend
    push("pyroscope=#{server.url}")
    names = server.profiles("alloc_objects").flat_map(&:samples).map { _1.labels["class"] }.uniq
    assert_equal 251, names.size
    assert_empty %w[(other) C599] - names
  end

  def test_opentelemetrys_timeout_may_be_in_seconds_and_a_bad_attribute_is_skipped
    script("Rbsight.profile(out: 'a.rbsight') { spin 0.02 }")
    server = backend { sleep(0.1) && nil }
    %w[60 59.5 60000].each { push("otlp=#{server.url}", "RBSIGHT_PUSH_TIMEOUT" => nil, "OTEL_EXPORTER_OTLP_TIMEOUT" => _1) }
    push("otlp=#{server.url}", "OTEL_RESOURCE_ATTRIBUTES" => "team=shop,oops,=1,zone=b")
    assert_equal %w[shop b], server.accepted.fetch(3).profile[:resource].values_at("team", "zone")
  end

  private

  def push(destination, env = {}) = rbsight!("push", "a.rbsight", "--to", destination, env: BASE_ENV.merge(env))

  # Returns the counts, once every period has been dealt with.
  def push_periods(destination, code, dir: 0)
    JSON.parse(script(<<~RUBY).out)
      continuous = Rbsight.continuous(dir: "#{dir}", push: "#{destination}", paused: true)
      period = -> { continuous.resume; spin 0.01; continuous.pause }
      #{code}
      await { continuous.stats.values_at(:sent, :dropped).sum == Dir["#{dir}/*"].size }
      print continuous.stats.to_json
    RUBY
  end
end
