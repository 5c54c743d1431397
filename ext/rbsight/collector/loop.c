#include "collector/collector.h"

#include <unistd.h>

#include "base/clock.h"
#include "capture/cpu.h"
#include "capture/threads.h"
#include "collector/drain.h"
#include "collector/off_cpu.h"
#include "collector/sessions.h"
#include "collector/stalls.h"
#include "collector/thread_list.h"
#include "collector/thread_log.h"
#include "features/feature.h"
#include "os/thread.h"
#include "sources/sources.h"

static const uint64_t flush_interval_ns = SIGHT_SECOND;

struct sight_collector *sight_collector_create(struct sight_names *names,
                                               const struct sight_state_source *states,
                                               const struct sight_stack_source *stacks)
{
    struct sight_collector *collector = calloc(1, sizeof *collector);
    if (!collector)
        return NULL;
    pthread_mutex_init(&collector->lock, NULL);
    collector->names = names;
    collector->states = states;
    collector->stacks = stacks;
    collector->rss.pid = getpid();
    collector->random = sight_now_ns();
    sight_drain_set_rate(collector);
    return collector;
}

void sight_collector_destroy(struct sight_collector *collector)
{
    for (uint32_t i = 0; i < sight_shared.threads_used; i++)
        sight_thread_log_close(&sight_shared.threads[i]);
    SIGHT_FREE(&collector->listed.threads.threads);
    SIGHT_FREE(&collector->gvl.state.waiters);
    free(collector);
}

// A wake costs as much as several samples, so by default they are few.
static uint64_t rare_poll_ns(const struct sight_collector *collector)
{
    enum {
        SAMPLES_PER_POLL = 25,
        SLOWEST_HZ = 100,
        FASTEST_HZ = 250
    };
    return SAMPLES_PER_POLL * SIGHT_SECOND /
           SIGHT_MIN(SIGHT_MAX(collector->rate_hz, (unsigned)SLOWEST_HZ), (unsigned)FASTEST_HZ);
}

static bool signals_have_failed(void)
{
    return sight_shared.uses_signals && sight_shared.signal_trouble;
}

// Returns the rate that timers deliver.
static unsigned set_timers(struct sight_collector *collector)
{
    unsigned delivered_hz = sight_timers_set_rate(sight_shared.uses_signals ? collector->rate_hz : 0);
    if (signals_have_failed()) {
        sight_shared.uses_signals = false;
        sight_sessions_note(collector, sight_shared.signal_trouble, 0);
        delivered_hz = sight_timers_set_rate(0);
    }
    if (!sight_shared.uses_signals)
        sight_sessions_note(collector,
                            "Without signals, samples lean towards short methods that are called often, and "
                            "only the main Ractor has CPU samples.",
                            0);
    return delivered_hz;
}

struct sight_options sight_collector_configure(struct sight_collector *collector)
{
    struct sight_options merged = sight_sessions_merge_options(collector);
    if (merged.rate_hz == collector->rate_hz && merged.features == collector->features &&
        !signals_have_failed())
        return merged;
    collector->features = merged.features;
    collector->rate_hz = merged.rate_hz;
    unsigned missing_hz = merged.rate_hz - set_timers(collector);
    if (missing_hz && merged.features & SIGHT_FEATURE_NATIVE) {
        missing_hz = sight_shared.uses_signals ? 0 : missing_hz;
        sight_sessions_note(collector,
                            "Only samples taken by a signal have native frames, which limits their rate to "
                            "the kernel's tick.",
                            SIGHT_FEATURE_NATIVE);
    }
    sight_drain_set_rate(collector);
    collector->loop.tick_interval_ns = missing_hz ? SIGHT_SECOND / missing_hz : 0;
    collector->loop.next_tick_ns = sight_now_ns() + collector->loop.tick_interval_ns;
    if (collector->states->catch_up)
        collector->loop.next_poll_ns = 0;
    if (missing_hz || collector->states->catch_up)
        sight_wake_collector();
    return merged;
}

void sight_collector_settle(struct sight_collector *collector, uint64_t now_ns, bool boundary)
{
    SIGHT_EACH_THREAD (thread) {
        if (boundary)
            sight_thread_charge(thread);
    }
    if (boundary && collector->states->catch_up)
        collector->states->catch_up(collector, now_ns);
    sight_drain(collector, now_ns);
    sight_thread_list_settle(collector, now_ns, boundary);
    SIGHT_EACH_FEATURE (feature) {
        if (feature->settle)
            feature->settle(collector, collector->feature_states[feature->row], now_ns, boundary);
    }
    struct sight_event counters[SIGHT_RSS_EVENTS_MAX];
    size_t count = sight_rss_gauge_read(&collector->rss, &collector->names->catalog, now_ns, counters);
    for (size_t i = 0; i < count; i++)
        sight_sessions_write(collector, NULL, &counters[i], 0, 0);
}

void sight_collector_delay_flush(struct sight_collector *collector, uint64_t now_ns)
{
    collector->loop.next_flush_ns = now_ns + flush_interval_ns;
}

void sight_collector_limit_memory(struct sight_collector *collector)
{
    if (!sight_names_are_many(collector->names))
        return;
    // Each thread's next record has its whole stack, and those that build on an earlier one are named first.
    sight_shared.generation++;
    uint64_t now_ns = sight_now_ns();
    sight_collector_settle(collector, now_ns, false);
    SIGHT_EACH_SESSION(session, collector)
    sight_session_flush(collector, session, now_ns, false);
    if (!sight_names_renew(collector->names))
        return;
    SIGHT_EACH_SESSION(session, collector)
    {
        if (session->writer)
            sight_session_begin_stream(collector, session);
    }
}

static void flush(struct sight_collector *collector, uint64_t now_ns, bool crashing)
{
    sight_collector_settle(collector, now_ns, crashing);
    SIGHT_EACH_SESSION(session, collector)
    sight_session_flush(collector, session, now_ns, false);
    if (crashing)
        sight_sessions_await(collector);
    sight_collector_limit_memory(collector);
    sight_carriers_sweep();
    sight_collector_configure(collector);
}

// Returns the time until the next one.
static uint64_t poll_once(struct sight_collector *collector, uint64_t now_ns)
{
    sight_thread_list_update(collector, now_ns);
    sight_drain(collector, now_ns);
    uint64_t interval_ns = collector->rate_hz ? collector->states->poll(collector, now_ns) : 0;
    sight_thread_list_retire(collector, false);
    return interval_ns ? SIGHT_MIN(interval_ns, rare_poll_ns(collector)) : rare_poll_ns(collector);
}

static void tick(struct sight_collector *collector, uint64_t now_ns)
{
    uint64_t interval_ns = collector->loop.tick_interval_ns;
    const struct sight_ruby_thread *holder = *sight_holder_of(sight_shared.main_ractor);
    if (holder && holder->use == SIGHT_SLOT_LIVE && holder->phase == SIGHT_PHASE_HOLDING) {
        sight_shared.asked_ns = now_ns;
        sight_shared.ask_interval_ns = interval_ns;
        collector->stacks->ask(collector->names, holder);
    }
    // Lateness is made up for, but not that of a pause.
    collector->loop.next_tick_ns = SIGHT_MAX(collector->loop.next_tick_ns, now_ns - 4 * interval_ns) +
                                   sight_jitter(&collector->random, interval_ns);
}

// Does what is due, and returns when more will be.
static uint64_t work(struct sight_collector *collector, bool alarmed)
{
    uint64_t now_ns = sight_now_ns();
    if (collector->loop.tick_interval_ns && now_ns >= collector->loop.next_tick_ns)
        tick(collector, now_ns);
    uint64_t watchdog_ns = sight_shared.watchdog_due_ns;
    bool barked = watchdog_ns && now_ns >= watchdog_ns &&
                  atomic_compare_exchange_strong(&sight_shared.watchdog_due_ns, &watchdog_ns, 0);
    if (now_ns >= collector->loop.next_poll_ns || barked) {
        uint64_t interval_ns = poll_once(collector, now_ns);
        collector->loop.next_poll_ns = now_ns + sight_jitter(&collector->random, interval_ns);
    } else if (alarmed) {
        sight_drain(collector, now_ns);
        if (atomic_exchange(&sight_shared.pinned_ended_threads, false))
            sight_thread_list_retire(collector, false);
    }
    if (signals_have_failed())
        sight_collector_configure(collector);

    uint32_t ticket = sight_shared.flushes_asked;
    if (now_ns >= collector->loop.next_flush_ns || ticket != sight_shared.flushes_done) {
        flush(collector, now_ns, ticket != sight_shared.flushes_done);
        sight_shared.flushes_done = ticket;
        // The flush rides on the first poll after this time.
        collector->loop.next_flush_ns = now_ns + flush_interval_ns - rare_poll_ns(collector) / 2;
    }
    SIGHT_EACH_SESSION(session, collector)
    {
        if (session->sink->wake && session->started_ns)
            session->sink->wake(collector, session, now_ns);
    }

    uint64_t wake_ns = collector->loop.next_poll_ns;
    if (collector->loop.tick_interval_ns)
        wake_ns = SIGHT_MIN(wake_ns, collector->loop.next_tick_ns);
    SIGHT_EACH_FEATURE (feature) {
        void *state = collector->feature_states[feature->row];
        uint64_t sleep_ns = feature->wake ? feature->wake(collector, state, now_ns) : 0;
        if (sleep_ns)
            wake_ns = SIGHT_MIN(wake_ns, now_ns + sleep_ns);
    }
    return wake_ns;
}

static void *run(void *argument)
{
    struct sight_collector *collector = argument;
    sight_thread_set_name("rbsight");
    if (sight_shared.uses_signals && !collector->states->catch_up)
        sight_watchdog_create();
    for (uint64_t counted_ns = 0, due_ns = sight_now_ns();;) {
        uint64_t woken_ns = sight_now_ns();
        uint64_t watchdog_ns = atomic_exchange(&sight_shared.watchdog_missed_ns, 0);
        watchdog_ns = watchdog_ns ? watchdog_ns : sight_shared.watchdog_due_ns;
        sight_collector_lock(collector);
        sight_notice_pause(collector, watchdog_ns ? SIGHT_MIN(due_ns, watchdog_ns) : due_ns, woken_ns);
        bool alarmed = atomic_exchange(&sight_shared.alarm, 0);
        if (collector->loop.stopping) {
            sight_watchdog_delete();
            sight_collector_unlock(collector);
            return NULL;
        }
        uint64_t began_ns = sight_now_ns();
        size_t finished_gcs = rb_gc_count() - (rb_during_gc() != 0);
        due_ns = work(collector, alarmed);
        uint64_t cpu_ns = sight_clock_ns(CLOCK_THREAD_CPUTIME_ID);
        sight_shared.overhead_ns += cpu_ns - counted_ns;
        uint64_t slept_ns = sight_now_ns();
        // A stop can also fall into the work, which blocks for long only for a GC or to read a library.
        if (slept_ns > began_ns + SIGHT_SECOND / 4 && finished_gcs == rb_gc_count() &&
            !collector->names->unwinder)
            sight_notice_pause(collector, began_ns + (cpu_ns - counted_ns), slept_ns);
        counted_ns = cpu_ns;
        collector->pauses.slept_ns = slept_ns;
        sight_collector_unlock(collector);
        sight_await_alarm(due_ns);
    }
}

bool sight_collector_start(struct sight_collector *collector, struct sight_error *err)
{
    uint64_t now_ns = sight_now_ns();
    collector->loop.next_poll_ns = now_ns + sight_jitter(&collector->random, 100 * SIGHT_MS);
    collector->loop.next_flush_ns = now_ns + flush_interval_ns / 2;
    return collector->loop.alive = sight_thread_spawn(&collector->loop.thread, run, collector, err);
}

void sight_collector_stop(struct sight_collector *collector)
{
    sight_collector_lock(collector);
    collector->loop.stopping = true;
    sight_timers_set_rate(0);
    sight_collector_unlock(collector);
    sight_wake_collector();
    if (collector->loop.alive)
        pthread_join(collector->loop.thread, NULL);
}
