# frozen_string_literal: true

require_relative "vm_helper"

# Names that are remembered by address must not outlive their objects.
class VmChurnTest < VmTest
  [%w[2.5.7], %w[2.7.2 old], %w[system compact], %w[3.2.2 compact old], %w[3.4.8 compact], %w[3.4.8 old], %w[4.0.6 compact old]].each do |build, *options|
    define_method(:"test_names_under_eval_and_gc_on_#{[build, *options].join("_")}") do
      with_fixture(build, "churn.rb", *options) do |target|
        rounds = []
        wait_until("forty rounds") do
          seen = dump_lines(target, "samples=1500").filter_map { round_of(_1) }
          assert_equal seen.sort, seen, "a name from an earlier round came back"
          (rounds |= seen).size >= 40
        end
      end
    end
  end

  %w[system 3.4.8].each do |build|
    define_method(:"test_a_short_method_keeps_its_class_on_#{build}") do
      script = "def cpu = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID); announce({}); loop { [1, 2, 3, 4, cpu].sum }"
      with_target(ruby_for(build), "-r", fixture("report.rb"), "-e", script) do |target|
        names = []
        wait_until("the method") { names.concat(dump_lines(target, "samples=1500").flatten.map { _1["function"] }).include?("Object#cpu") }
        refute_includes names, "cpu"
      end
    end
  end

  private

  def round_of(frames)
    refute_includes frames.map { _1["function"] }, "(unknown)"
    inside = frames.select { _1["file"].start_with?("round") }
    return if inside.size < 3

    n = inside.last["line"]
    expected = ["Round#{n}#same", "Round#{n}#step#{n}", "<main>"].map { {"function" => _1, "file" => "round#{n}.rb", "line" => n} }
    assert_equal expected, inside
    n
  end
end
