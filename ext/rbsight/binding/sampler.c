#include "binding/sampler.h"

#include "base/clock.h"
#include "capture/cpu.h"
#include "capture/pins.h"
#include "capture/probe.h"
#include "capture/threads.h"
#include "collector/collector.h"
#include "collector/names.h"
#include "collector/thread_list.h"
#include "features/feature.h"
#include "sources/layout_stacks.h"
#include "sources/sources.h"
#include "sources/survey.h"

static enum {
    STOPPED,
    RUNNING,
    FORKED,    // the parent's sampler was running, and this child's is not yet
    SHUT_DOWN, // the VM is ending, or a fork has left our state half changed
} state;
static _Thread_local bool locked_for_fork;

static void before_fork(void)
{
    locked_for_fork = sight_collector_try_lock();
}

static void after_fork_in_parent(void)
{
    if (locked_for_fork)
        sight_collector_unlock();
    else
        sight_shared.lost_threads++;
}

// Most children only exec, so the sampler restarts later, if Ruby goes on.
static void after_fork_in_child(void)
{
    sight_shared.running = false;
    sight_collector_forked();
    sight_pins_forked();
    sight_probe_forked();
    state = !locked_for_fork ? SHUT_DOWN : state == RUNNING ? FORKED : state;
}

static bool zjit_enabled(void)
{
    VALUE ruby_vm = rb_const_get(rb_cObject, rb_intern("RubyVM"));
    return rb_const_defined_at(ruby_vm, rb_intern("ZJIT")) &&
           RTEST(rb_funcall(rb_const_get_at(ruby_vm, rb_intern("ZJIT")), rb_intern("enabled?"), 0));
}

bool sight_sampler_prepare(const struct sight_options *options, struct sight_error *err)
{
    static bool prepared;
    sight_shared.jit_leaves_no_trace = zjit_enabled();
    sight_probe_vm(NULL);
    sight_features_prepare(options);
    if (prepared)
        return true;
    if (!sight_threads_init(err))
        return false;
    prepared = true;
    sight_pins_init();
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
    return true;
}

static void write_notes(const struct sight_error *unknown_layout)
{
    static char note[sizeof unknown_layout->message + 128];
    sight_sessions_forget_notes();
    if (unknown_layout->code) {
        snprintf(note, sizeof note, "Sampled at safepoints, through Ruby's public API alone: %s.",
                 unknown_layout->message);
        sight_sessions_note(note, 0);
    }
    if (!sight_shared.uses_signals)
        sight_sessions_note("Without signals, samples lean towards short methods that are called often, and "
                            "only the main Ractor "
                            "has CPU samples.",
                            0);
    if (!SIGHT_HAS_GVL_HOOKS)
        sight_sessions_note(
            "Ruby 3.1 has no GVL hooks, so states are polled: wall time, GVL waits and counts of waits "
            "are coarser than on 3.2 and later.",
            0);
}

static void stop(void)
{
    sight_features_configure(NULL, NULL);
    sight_shared.running = false;
    sight_gvl_hooks_remove();
    sight_collector_stop();
    sight_collector_lock();
    sight_roster_clear(false);
    sight_collector_unlock();
    state = STOPPED;
}

static bool start(bool no_signals, struct sight_error *err)
{
    struct sight_error unknown_layout = { 0 };
    struct sight_vm *vm = sight_probe_vm(&unknown_layout);
    sight_shared.knows_layout = vm != NULL;
    sight_shared.uses_signals = vm && !no_signals;
    if (sight_shared.uses_signals && !sight_timers_claim_signal(err))
        return false;
    if (!sight_stacks_start(vm))
        return sight_fail_memory(err);
    write_notes(&unknown_layout);
    sight_gvl_hooks_add();

    sight_collector_lock();
    sight_roster_start(rb_thread_current(), sight_now_ns());
    sight_shared.running = true;
    sight_collector_unlock();
    sight_ticks_start();
    state = RUNNING;
    if (sight_collector_start(err))
        return true;
    stop();
    return false;
}

// Brings the rate and the features into line with the sessions.
static bool configure(struct sight_error *err)
{
    struct sight_options merged;
    sight_collector_lock();
    sight_sessions_merge_options(&merged);
    sight_collector_configure(&merged);
    sight_collector_unlock();
    return sight_features_configure(&merged, err);
}

static void remove_session(struct sight_session *session)
{
    sight_collector_lock();
    sight_sessions_remove(session);
    sight_collector_unlock();
    if (state == RUNNING && sight_sessions_first())
        configure(NULL);
    else if (state == RUNNING)
        stop();
}

// Locks, and brings every session up to the returned time. What the caller does from here to leave_boundary
// is the profiler's work, and not the program's.
static uint64_t enter_boundary(void)
{
    sight_collector_lock();
    struct sight_ruby_thread *thread = sight_thread_current();
    if (thread) {
        sight_thread_charge(thread);
        thread->carrier->muted = true;
    }
    uint64_t now_ns = sight_now_ns();
    sight_collector_settle(now_ns, true);
    return now_ns;
}

static void leave_boundary(void)
{
    struct sight_carrier *carrier = sight_carrier_current();
    if (carrier && carrier->muted) {
        uint64_t cpu_ns = sight_carrier_cpu_ns(carrier);
        sight_shared.overhead_ns += cpu_ns - atomic_exchange(&carrier->charged_cpu_ns, cpu_ns);
        carrier->muted = false;
    }
    sight_collector_unlock();
}

// The first chunk is written at once, so that a process that is killed soon after still has its row.
static void begin_recording(struct sight_session *session, uint64_t now_ns)
{
    sight_session_begin(session, now_ns);
    if (session->file.path)
        sight_session_flush(session, now_ns, false);
}

static bool may_subscribe(const struct sight_options *options, struct sight_error *err)
{
    if (state == SHUT_DOWN)
        return sight_fail(err, SIGHT_UNSUPPORTED, "the profiler has shut down in this process");
    if (state == RUNNING && options->no_signals && sight_shared.uses_signals)
        return sight_fail(err, SIGHT_USAGE,
                          "another session is sampling with signals; stop it, or leave out no_signals");
    return state == RUNNING || start(options->no_signals, err);
}

bool sight_sampler_subscribe(struct sight_session *session, struct sight_error *err)
{
    sight_sampler_follow_fork();
    if (!may_subscribe(&session->options, err)) {
        sight_session_destroy(session);
        return false;
    }
    sight_collector_lock();
    sight_sessions_add(session);
    sight_collector_unlock();
    if (!configure(err)) {
        remove_session(session);
        sight_session_destroy(session);
        return false;
    }
    begin_recording(session, enter_boundary());
    leave_boundary();
    return true;
}

// `only` may be NULL for all sessions.
static void finish(struct sight_session *only, bool for_good)
{
    if (state != RUNNING)
        return;
    uint64_t now_ns = enter_boundary();
    for (struct sight_session *session = sight_sessions_first(); session; session = session->next) {
        if (only && session != only)
            continue;
        sight_session_flush(session, now_ns, true);
        if (for_good)
            sight_session_drop_stream(session);
    }
    if (!only)
        sight_collector_delay_flush(now_ns);
    // The catalog outlives the collector, which a short session stops before its first flush.
    if (only && only == sight_sessions_first() && !only->next)
        sight_collector_limit_memory(now_ns);
    leave_boundary();
}

void sight_sampler_unsubscribe(struct sight_session *session)
{
    sight_sampler_follow_fork();
    finish(session, true);
    remove_session(session);
}

void sight_sampler_save(void)
{
    sight_survey_threads();
    finish(NULL, false);
}

void sight_sampler_shut_down(void)
{
    sight_survey_threads();
    finish(NULL, true);
    if (state == RUNNING)
        stop();
    state = SHUT_DOWN;
}

void sight_sampler_follow_fork(void)
{
    if (state != FORKED)
        return;
    sight_roster_clear(true);
    for (struct sight_session *session = sight_sessions_first(); session; session = session->next)
        sight_session_drop_stream(session);
    SIGHT_EACH_FEATURE (feature) {
        if (feature->forked)
            feature->forked();
    }
    stop();
    if (!start(!sight_shared.uses_signals, NULL))
        return;
    configure(NULL);
    uint64_t now_ns = enter_boundary();
    for (struct sight_session *session = sight_sessions_first(); session; session = session->next)
        begin_recording(session, now_ns);
    leave_boundary();
}
