# frozen_string_literal: true

# The sampler's tests also run on the portable build, but for those that need what docs/internals/portable.md says it lacks.
module Portable
  OPTIONS = /\A--(alloc|heap|native|fibers|crash-report)\b/
  LACKS = {
    "signals or seccomp" => %w[
      a_filter_that_forbids_our_calls no_timer_may_be_made a_program_that_sweeps_over_all_signals
      a_program_that_goes_round_the_c_library frames_are_named_as_ruby_3_4_names_them
      a_conflict_is_refused_and_the_first_session_goes_on a_rate_above_the_tick_does_not_favour_tiny_c_methods
    ],
    "the VM's layout" => %w[
      the_same_without_signals a_session_may_start_while_the_first_is_still_checking_the_layout ractors
      a_hung_process_that_is_killed_has_written_its_stacks short_threads_end_when_they_do
      threads_too_short_for_a_sample_each_share_those_of_their_block a_fiber_has_not_waited_before_its_first_switch
      places_outlive_an_edition_of_the_names
    ],
    "the kernel's counts and ids of threads" => %w[
      waiting_for_a_cpu_is_starved a_stopped_process_is_no_contention the_timeline_has_every_spell_with_its_native_thread
      calls_that_block_with_the_gvl_keep_their_own_time the_same_with_m_n_threads
      a_collector_that_alone_is_held_up_is_no_stopped_process
    ]
  }.freeze

  def self.help = @help ||= IO.popen([RbsightTest::RBSIGHT, "help", "record"], &:read)

  def self.build? = help.include?("needs Linux")

  # The build against musl has no elfutils either.
  def self.native? = !build? && !help.include?("not in this build")

  def self.has?(option) = option.start_with?("--native") ? native? : !(build? && OPTIONS.match?(option))

  def portable? = Portable.build?

  def skip_if_portable(lack) = portable? && skip("the portable build lacks #{lack}")

  def before_setup
    super
    LACKS.each { |lack, names| skip_if_portable(lack) if names.include?(name.delete_prefix("test_")) }
  end

  def rbsight(*arguments, **options)
    missing = arguments.take_while { _1 != "--" }.find { !Portable.has?(_1) }
    skip_if_portable(missing) || skip("this build lacks #{missing}") if missing
    super
  end
end
