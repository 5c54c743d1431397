#include "binding/sampler.h"

#include <unistd.h>

#include "base/clock.h"
#include "capture/cpu.h"
#include "capture/pins.h"
#include "capture/probe.h"
#include "capture/threads.h"
#include "collector/thread_list.h"
#include "features/feature.h"
#include "os/task.h"
#include "sources/sources.h"

// The root of all that is not shared with handlers and hooks. It changes only with the GVL.
static struct {
    struct sight_names *names;
    struct sight_collector *collector;
    struct sight_collector *parents;           // in a forked child, until the sampler follows the fork
    bool parents_is_whole;                     // its thread was not at work at the fork
    struct sight_session *inherited, *joining; // lists of those that are in no collector yet
    bool shut_down;
    uint64_t last_id;
    char layout_note[sizeof(struct sight_error)];
} sampler;

// Most children only exec, so the sampler restarts later, if Ruby goes on.
static void after_fork_in_child(void)
{
    sight_shared.running = false;
    sight_alarm_forked();
    sight_process_memory_init(&sight_shared.memory, getpid());
    sight_pins_forked();
    if (sampler.collector) {
        sampler.parents = sampler.collector;
        sampler.inherited = sampler.collector->sessions;
        sampler.collector = NULL;
        sampler.parents_is_whole = pthread_mutex_trylock(&sampler.parents->lock) == 0;
        if (sampler.parents_is_whole)
            sight_collector_unlock(sampler.parents);
        else
            sampler.names = NULL;
    }
    if (sampler.names)
        sight_names_forked(sampler.names);
}

static void mark_chosen_threads(void)
{
    const struct sight_session *lists[] = { sampler.collector ? sampler.collector->sessions : NULL,
                                            sampler.inherited, sampler.joining };
    for (size_t list = 0; list < SIGHT_COUNT(lists); list++) {
        for (const struct sight_session *session = lists[list]; session; session = session->next) {
            for (size_t i = 0; i < session->asked.thread_count; i++)
                rb_gc_mark(session->asked.threads[i]);
        }
    }
}

static bool have_names(struct sight_error *err)
{
    if (!sampler.names)
        sampler.names = sight_names_create(sight_probe_vm(NULL));
    return sampler.names || sight_fail_memory(err);
}

bool sight_sampler_prepare(const struct sight_options *options, struct sight_error *err)
{
    sight_probe_jit();
    sight_probe_vm(NULL);
    if (!sight_shared.threads) {
        if (!sight_threads_init(err))
            return false;
        sight_pins_init(mark_chosen_threads);
        pthread_atfork(NULL, NULL, after_fork_in_child);
    }
    if (!have_names(err))
        return false;
    sight_features_prepare(sampler.names, options);
    return true;
}

static void stop(void)
{
    struct sight_collector *collector = sampler.collector;
    sight_features_configure(collector, NULL, NULL);
    sight_shared.running = false;
    collector->states->stop();
    sight_collector_stop(collector);
    sampler.collector = NULL;
    sight_collector_destroy(collector);
    sight_threads_clear(false);
}

static bool start(bool no_signals, struct sight_error *err)
{
    struct sight_error unknown_layout = { 0 };
    bool knows_layout = sight_shared.knows_layout = sight_probe_vm(&unknown_layout) != NULL;
    sight_shared.stacks = knows_layout ? &sight_layout_stacks : &sight_public_stacks;
    struct sight_collector *collector =
        have_names(err)
            ? sight_collector_create(sampler.names, sight_state_source_for(knows_layout), sight_shared.stacks)
            : NULL;
    if (!collector)
        return sight_fail_memory(err);
    if (sight_shared.process.pid != (uint64_t)getpid())
        sight_shared.process = (struct sight_process_info){ (uint64_t)getpid(), sight_process_birth(getpid()),
                                                            sight_now_ns(), 0 };
    sight_shared.uses_signals = knows_layout && !no_signals;
    if (sight_shared.uses_signals)
        sight_timers_prepare();
    if (!knows_layout) {
        snprintf(sampler.layout_note, sizeof sampler.layout_note,
                 SIGHT_NOTE_SAFEPOINTS ", through Ruby's public API alone: %s.", unknown_layout.message);
        sight_sessions_note(collector, sampler.layout_note, 0);
    }
    if (collector->states->note)
        sight_sessions_note(collector, collector->states->note, 0);

    sampler.collector = collector;
    sight_shared.main_thread = rb_thread_main();
    sight_shared.exiting = false;
    collector->states->start();
    sight_thread_list_start(collector, rb_thread_current(), sight_now_ns());
    sight_shared.running = true;
    collector->stacks->start();
    if (sight_collector_start(collector, err))
        return true;
    stop();
    return false;
}

// Brings the rate and the features into line with the sessions.
static bool configure(struct sight_error *err)
{
    sight_collector_lock(sampler.collector);
    struct sight_options merged = sight_collector_configure(sampler.collector);
    sight_collector_unlock(sampler.collector);
    return sight_features_configure(sampler.collector, &merged, err);
}

void sight_sampler_release(struct sight_session *session)
{
    sight_session_destroy(session);
    if (!sampler.collector)
        return;
    if (sampler.collector->sessions)
        configure(NULL);
    else
        stop();
}

// Locks, and brings every session up to the returned time. What the caller does from here to leave_boundary
// is the profiler's work, and not the program's.
static uint64_t enter_boundary(void)
{
    sight_collector_lock(sampler.collector);
    struct sight_ruby_thread *thread = sight_thread_current();
    if (thread) {
        sight_thread_charge(thread);
        thread->carrier->muted = true;
    }
    uint64_t now_ns = sight_now_ns();
    sight_collector_settle(sampler.collector, now_ns, true);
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
    sight_collector_unlock(sampler.collector);
}

static bool add_session(const struct sight_subscription *asked, bool no_signals, struct sight_error *err)
{
    struct sight_session *session = sight_session_create(asked);
    if (!session)
        return sight_fail_memory(err);
    sampler.joining = session;
    bool running = sampler.collector || start(no_signals, err);
    sampler.joining = NULL;
    if (!running) {
        sight_session_destroy(session);
        return false;
    }
    sight_collector_lock(sampler.collector);
    sight_sessions_add(sampler.collector, session);
    sight_collector_unlock(sampler.collector);
    if (!configure(err)) {
        sight_collector_lock(sampler.collector);
        sight_sessions_remove(sampler.collector, session);
        sight_collector_unlock(sampler.collector);
        sight_sampler_release(session);
        return false;
    }
    uint64_t now_ns = enter_boundary();
    sight_session_begin_window(sampler.collector, session, now_ns);
    // At once, so that a process that is killed soon after still has its row.
    sight_session_flush(sampler.collector, session, now_ns, false);
    leave_boundary();
    return true;
}

uint64_t sight_sampler_subscribe(struct sight_subscription asked, struct sight_error *err)
{
    sight_sampler_follow_fork();
    if (sampler.shut_down)
        return sight_fail(err, SIGHT_UNSUPPORTED, "the profiler has shut down in this process");
    if (asked.sink->exclusive && sight_sampler_session_of(asked.sink))
        return sight_fail(err, SIGHT_USAGE, "another thread has just started it");
    if (sampler.collector && asked.options.no_signals && sight_shared.uses_signals)
        return sight_fail(err, SIGHT_USAGE,
                          "another session is sampling with signals; stop it, or leave out no_signals");
    asked.id = ++sampler.last_id;
    return add_session(&asked, asked.options.no_signals, err) ? asked.id : 0;
}

struct sight_session *sight_sampler_unsubscribe(uint64_t id, struct sight_walk *walk)
{
    struct sight_session *session = sight_sampler_collector() ? sampler.collector->sessions : NULL;
    while (session && session->asked.id != id)
        session = session->next;
    if (!session)
        return NULL;
    uint64_t now_ns = enter_boundary();
    sight_session_flush(sampler.collector, session, now_ns, true);
    sight_holders_walk_at_stop(session, now_ns, walk);
    sight_sessions_remove(sampler.collector, session);
    // The names outlive the collector, which a short session stops before its first flush.
    sight_collector_limit_memory(sampler.collector);
    leave_boundary();
    return session;
}

struct sight_collector *sight_sampler_collector(void)
{
    sight_sampler_follow_fork();
    return sampler.collector;
}

struct sight_session *sight_sampler_session_of(const struct sight_sink *sink)
{
    struct sight_session *session = sight_sampler_collector() ? sampler.collector->sessions : NULL;
    while (session && session->sink != sink)
        session = session->next;
    return session;
}

static struct sight_collector *current_collector(void)
{
    return sampler.collector;
}

void sight_sampler_survey(void)
{
    if (sampler.collector && sampler.collector->stacks->survey)
        sampler.collector->stacks->survey(current_collector);
}

// Returns with the lock, unless no session runs.
static bool flush_all(void)
{
    sight_sampler_survey();
    if (!sampler.collector)
        return false;
    sampler.collector->ending = true;
    uint64_t now_ns = enter_boundary();
    sampler.collector->ending = false;
    SIGHT_EACH_SESSION(session, sampler.collector)
    sight_session_flush(sampler.collector, session, now_ns, true);
    sight_holders_conclude(now_ns);
    sight_collector_delay_flush(sampler.collector, sight_now_ns());
    return true;
}

void sight_sampler_save(void)
{
    if (!flush_all())
        return;
    sight_sessions_await(sampler.collector);
    leave_boundary();
}

void sight_sampler_shut_down(void)
{
    sampler.shut_down = true;
    sight_holders_walk_at_exit();
    if (!flush_all())
        return;
    SIGHT_EACH_SESSION(session, sampler.collector)
    sight_outbox_close(session->asked.outbox);
    sight_sessions_await(sampler.collector);
    while (sampler.collector->sessions) {
        struct sight_session *session = sampler.collector->sessions;
        sight_sessions_remove(sampler.collector, session);
        sight_outbox_destroy(session->asked.outbox, NULL);
        sight_session_destroy(session);
    }
    leave_boundary();
    stop();
}

// Of the parent's collector, only the sources and the subscriptions are sure to be whole. The rest is freed
// if it is, and otherwise left alone.
void sight_sampler_follow_fork(void)
{
    struct sight_collector *parents = sampler.parents;
    if (!parents)
        return;
    if (sampler.parents_is_whole)
        sight_features_configure(parents, NULL, NULL);
    sight_features_unhook();
    parents->states->stop();
    sampler.parents = NULL;
    if (sampler.parents_is_whole)
        sight_collector_destroy(parents);
    sight_threads_clear(true);
    sight_timers_set_rate(0);

    bool no_signals = !sight_shared.uses_signals;
    while (sampler.inherited) {
        struct sight_session *inherited = sampler.inherited;
        sampler.inherited = inherited->next;
        struct sight_subscription asked = inherited->asked;
        asked.outbox = sight_outbox_fork(asked.outbox, NULL);
        if (asked.outbox && !add_session(&asked, no_signals, NULL))
            sight_outbox_destroy(asked.outbox, NULL);
        if (sampler.parents_is_whole)
            sight_session_destroy(inherited);
    }
}
