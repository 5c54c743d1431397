# frozen_string_literal: true

require_relative "formats_helper"

class OtlpTest < FormatsTest
  def setup
    @request = otlp(export("otlp"))
    @dictionary = @request.one(:dictionary)
  end

  def string(index) = @dictionary[:string_table].fetch(index)

  def samples(type)
    profiles = @request[:resource_profiles].flat_map { _1.one(:scope_profiles)[:profiles] }
    profiles.select { string(_1.one(:sample_type, :type_strindex)) == type }.flat_map { _1[:samples] }
  end

  def locations(sample)
    @dictionary[:stack_table].fetch(sample.one(:stack_index))[:location_indices].reverse.map { @dictionary[:location_table].fetch(_1) }
  end

  def name_of(location) = string(@dictionary[:function_table].fetch(location.one(:lines, :function_index)).one(:name_strindex))

  def attributes(message)
    pairs = message[:attribute_indices].map { @dictionary[:attribute_table].fetch(_1) }
    pairs.to_h { [string(_1.one(:key_strindex)), _1.one(:value).values.flatten.first] }
  end

  def test_names_and_totals
    stacks = samples("cpu").group_by { |sample| locations(sample).map { name_of(_1) } }
    assert_equal cpu_stacks(MS), stacks.transform_values { |group| group.sum { _1.one(:values) } }
    assert_equal TOTALS.values, SAMPLE_TYPES.map { |type| samples(type).sum { _1.one(:values) } }
    deepest = samples("cpu").map { locations(_1) }.max_by(&:size)
    assert_equal %w[ruby ruby ruby native kernel], deepest.map { attributes(_1)["profile.frame.type"] }
  end

  def test_resources_attributes_and_links
    pids = @request[:resource_profiles].map { |process| process.one(:resource)[:attributes].find { _1.one(:key) == "process.pid" } }
    assert_equal [4200, 4300], pids.map { _1.one(:value, :int_value) }

    sample = samples("gvl_wait").first
    assert_equal({"thread.name" => "web", "thread.id" => 4201, "ruby.thread.state" => "gvl", "endpoint" => "GET /posts"},
      attributes(sample))
    assert_equal({trace_id: ["ABCDEFGHIJKLMNOP"], span_id: ["abcdefgh"]}, @dictionary[:link_table][sample.one(:link_index)])
    assert_equal "String", attributes(samples("alloc_space").first)["ruby.object.class"]
  end

  def test_every_table_starts_with_its_zero_and_repeats_nothing
    %i[mapping_table location_table function_table attribute_table stack_table string_table].each do |table|
      assert_empty @dictionary[table].fetch(0), table
      assert_equal @dictionary[table].uniq, @dictionary[table], table
    end
    assert_equal({trace_id: ["\0" * 16], span_id: ["\0" * 8]}, @dictionary.one(:link_table))
  end
end
