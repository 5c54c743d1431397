# frozen_string_literal: true

require_relative "formats_helper"

class PerfettoTest < FormatsTest
  def read(*options, **from)
    @packets = perfetto(export("perfetto", *options, **from))
    @events = @packets.select { _1.one(:track_event) }
  end

  def interned(table, id) = @packets.flat_map { _1[:interned_data] }.flat_map { _1[table] }.find { _1.one(:iid) == id }

  def names_of(stack)
    interned(:callstacks, stack)[:frame_ids].map { interned(:function_names, interned(:frames, _1).one(:function_name_id)).one(:str) }
  end

  def tracks(name)
    descriptors = @packets.filter_map { _1.one(:track_descriptor) }
    descriptors.select { (_1.one(:name) || _1.one(:thread, :thread_name)) == name }.map { _1.one(:uuid) }
  end

  def events_on(track) = @events.select { _1.one(:track_event, :track_uuid) == track }

  # Each is a name, a start and an end, in milliseconds since its process began.
  def slices(track)
    origin = events_on(tracks("main").first).first.one(:timestamp)
    edges = events_on(track).reject { _1.one(:track_event, :type) == :TYPE_INSTANT }
    edges.each_slice(2).map do |pair|
      assert_equal %i[TYPE_SLICE_BEGIN TYPE_SLICE_END], pair.map { _1.one(:track_event, :type) }
      [interned(:event_names, pair[0].one(:track_event, :name_iid)).one(:name), *pair.map { (_1.one(:timestamp) - origin) / MS }]
    end
  end

  def samples = @packets.filter_map { _1.one(:perf_sample, :callstack_iid) }.tally.transform_keys { names_of(_1) }

  def test_a_track_of_states_for_each_thread
    [[], ["timeline"]].each do |variant|
      read(from: sample_recording(*variant))
      assert_equal [["ruby", 0, 400], ["gc", 400, 450], ["ruby", 450, 600], ["native", 600, 700], ["idle: sleep", 700, 1000]],
        slices(tracks("main").first)
      assert_equal [["gvl", 0, 400], ["io", 400, 800], ["ruby", 800, 1000]], slices(tracks("web").first)
    end
    assert_equal [["main", 0, 400], ["main", 400, 450], ["main", 450, 600], ["main", 600, 700], ["web", 800, 1000]],
      slices(tracks("OS thread 4200").first)
  end

  def test_stack_samples_stand_for_one_interval_each
    read
    assert_equal CPU_MS.transform_values { _1 / 10 }, samples
    read("--metric", "wall")
    assert_equal [210, 30], [samples.values.sum, samples[%w[<main> Kernel#sleep]]]
  end

  def test_an_arrow_leads_from_the_holder_to_the_waiter
    [[], ["timeline"]].each do |variant|
      read(from: sample_recording(*variant))
      from, to = %i[flow_ids terminating_flow_ids].map { |flow| @events.find { _1.one(:track_event, flow) } }
      assert_equal from.one(:track_event, :flow_ids), to.one(:track_event, :terminating_flow_ids)
      assert_equal [tracks("main").first, tracks("web").first], [from, to].map { _1.one(:track_event, :track_uuid) }
      assert_operator from.one(:timestamp), :<, to.one(:timestamp)
      assert_equal %w[<main> Report#render], names_of(from.one(:track_event, :callstack_iid))
    end
  end

  def test_spans_and_counters
    read
    assert_equal [[["gc", 400, 450]]], tracks("gc").map { slices(_1) }
    assert_equal [[["request", 0, 900]], [["request", 500, 1000]]], tracks("request").map { slices(_1) }
    assert_equal [3_000_000, 2_000_000], events_on(tracks("rss_bytes").first).map { _1.one(:track_event, :counter_value) }
  end
end
