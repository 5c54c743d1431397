#include "collector/collector.h"

#include <linux/futex.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "capture/cpu.h"
#include "capture/threads.h"
#include "collector/causes.h"
#include "collector/drain.h"
#include "collector/sessions.h"
#include "collector/stalls.h"
#include "collector/thread_list.h"
#include "features/feature.h"
#include "os/task.h"
#include "sources/layout_stacks.h"
#include "sources/sources.h"

static const uint64_t flush_interval_ns = SIGHT_SECOND;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_t collector;
static bool alive, stopping;
static _Atomic uint64_t cpu_ns; // of collector threads, past and present

static unsigned rate_hz;
static uint64_t tick_interval_ns; // 0 when the kernel's timers deliver the whole rate
static uint64_t next_tick_ns, next_poll_ns, next_flush_ns;
static uint64_t random_state;

void sight_collector_lock(void)
{
    pthread_mutex_lock(&lock);
}

bool sight_collector_try_lock(void)
{
    struct timespec deadline = sight_timespec(sight_clock_ns(CLOCK_REALTIME) + 5 * SIGHT_SECOND);
    return pthread_mutex_timedlock(&lock, &deadline) == 0;
}

void sight_collector_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

static uint64_t thread_cpu_ns(void)
{
    clockid_t clock;
    return alive && pthread_getcpuclockid(collector, &clock) == 0 ? sight_clock_ns(clock) : 0;
}

uint64_t sight_collector_overhead_ns(void)
{
    return cpu_ns + thread_cpu_ns() + sight_shared.overhead_ns;
}

// A wake costs as much as several samples, so by default they are few.
static uint64_t rare_poll_ns(void)
{
    enum {
        SAMPLES_PER_POLL = 25,
        SLOWEST_HZ = 100,
        FASTEST_HZ = 250
    };
    return SAMPLES_PER_POLL * SIGHT_SECOND /
           SIGHT_MIN(SIGHT_MAX(rate_hz, (unsigned)SLOWEST_HZ), (unsigned)FASTEST_HZ);
}

static bool polls_gvl(void)
{
    return !SIGHT_HAS_GVL_HOOKS && sight_shared.knows_layout && rate_hz;
}

void sight_collector_configure(const struct sight_options *options)
{
    static unsigned features;
    if (options->rate_hz == rate_hz && options->features == features)
        return;
    features = options->features;
    rate_hz = options->rate_hz;
    unsigned delivered_hz = sight_timers_set_rate(sight_shared.uses_signals ? rate_hz : 0);
    tick_interval_ns = rate_hz > delivered_hz ? SIGHT_SECOND / (rate_hz - delivered_hz) : 0;
    if (tick_interval_ns && options->features & SIGHT_FEATURE_NATIVE) {
        tick_interval_ns = sight_shared.uses_signals ? 0 : tick_interval_ns;
        sight_sessions_note("Only samples taken by a signal have native frames, which limits their rate to "
                            "the kernel's tick.",
                            SIGHT_FEATURE_NATIVE);
    }
    sight_drain_set_rate(rate_hz);
    next_tick_ns = sight_now_ns() + tick_interval_ns;
    if (polls_gvl())
        next_poll_ns = 0;
    if (alive && (tick_interval_ns || polls_gvl()))
        sight_wake_collector();
}

void sight_collector_settle(uint64_t now_ns, bool boundary)
{
    SIGHT_EACH_THREAD (thread) {
        if (boundary)
            sight_thread_charge(thread);
    }
    if (boundary && polls_gvl())
        sight_gvl_poll(now_ns, rate_hz);
    sight_drain(now_ns);
    sight_roster_settle(now_ns, boundary);
    SIGHT_EACH_FEATURE (feature) {
        if (feature->settle)
            feature->settle(now_ns, boundary);
    }
    struct sight_event rss = {
        .kind = SIGHT_EVENT_COUNTER,
        .time_ns = now_ns,
        .name = sight_intern_string(&sight_stacks_catalog, SIGHT_COUNTER_RSS),
        .weight = sight_process_rss_bytes(getpid()),
    };
    if (rss.weight)
        sight_sessions_write(NULL, &rss, 0, 0);
}

void sight_collector_delay_flush(uint64_t now_ns)
{
    next_flush_ns = now_ns + flush_interval_ns;
}

static void renew_catalog(void)
{
    if (!sight_stacks_renewal_due() || !sight_stacks_begin_renewal())
        return;
    SIGHT_EACH_THREAD (thread) {
        if (thread->log)
            sight_account_carry(thread->log);
    }
    sight_blame_carry();
    SIGHT_EACH_FEATURE (feature) {
        if (feature->carry)
            feature->carry();
    }
    sight_stacks_end_renewal();
    for (struct sight_session *session = sight_sessions_first(); session; session = session->next) {
        if (session->writer)
            sight_session_begin_stream(session);
    }
}

void sight_collector_limit_memory(uint64_t now_ns)
{
    renew_catalog();
    sight_stacks_limit_pins(now_ns);
}

static void flush(uint64_t now_ns, bool last)
{
    sight_collector_settle(now_ns, last);
    for (struct sight_session *session = sight_sessions_first(); session; session = session->next)
        sight_session_flush(session, now_ns, false);
    sight_collector_limit_memory(now_ns);
    sight_carriers_sweep();
    sight_timers_check_signal();
    struct sight_options merged;
    if (!sight_sessions_merge_options(&merged))
        sight_collector_configure(&merged);
}

// Returns the time until the next one.
static uint64_t poll_once(uint64_t now_ns)
{
    sight_roster_update(now_ns);
    sight_drain(now_ns);
    uint64_t interval_ns = 0;
    if (polls_gvl()) {
        interval_ns = sight_gvl_poll(now_ns, rate_hz);
    } else if (rate_hz) {
        interval_ns = sight_watch_poll(now_ns, rate_hz);
    }
    sight_roster_retire(false);
    return interval_ns && interval_ns < rare_poll_ns() ? interval_ns : rare_poll_ns();
}

// Does what is due, and returns when more will be.
static uint64_t work(bool alarmed)
{
    uint64_t now_ns = sight_now_ns();
    if (tick_interval_ns && now_ns >= next_tick_ns) {
        sight_ticks_trigger();
        // Lateness is made up for, but not that of a pause.
        next_tick_ns = SIGHT_MAX(next_tick_ns, now_ns - 4 * tick_interval_ns) +
                       sight_jitter(&random_state, tick_interval_ns);
    }
    if (now_ns >= next_poll_ns) {
        uint64_t interval_ns = poll_once(now_ns);
        next_poll_ns = now_ns + sight_jitter(&random_state, interval_ns);
    } else if (alarmed) {
        sight_drain(now_ns);
    }

    uint32_t ticket = sight_shared.flushes_asked;
    if (now_ns >= next_flush_ns || ticket != sight_shared.flushes_done) {
        flush(now_ns, ticket != sight_shared.flushes_done);
        sight_shared.flushes_done = ticket;
        // It rides on the first poll after this time.
        next_flush_ns = now_ns + flush_interval_ns - rare_poll_ns() / 2;
    }

    uint64_t wake_ns = tick_interval_ns ? SIGHT_MIN(next_tick_ns, next_poll_ns) : next_poll_ns;
    SIGHT_EACH_FEATURE (feature) {
        uint64_t sleep_ns = feature->wake ? feature->wake(now_ns) : 0;
        if (sleep_ns)
            wake_ns = SIGHT_MIN(wake_ns, now_ns + sleep_ns);
    }
    return wake_ns;
}

static void *run(void *unused)
{
    prctl(PR_SET_NAME, "rbsight");
    for (bool first = true;; first = false) {
        sight_collector_lock();
        bool alarmed = atomic_exchange(&sight_shared.alarm, 0);
        if (stopping) {
            cpu_ns += thread_cpu_ns();
            alive = false;
            sight_collector_unlock();
            return unused;
        }
        struct timespec deadline = sight_timespec(work(alarmed && !first));
        sight_collector_unlock();
        syscall(SYS_futex, &sight_shared.alarm, FUTEX_WAIT_BITSET_PRIVATE, 0, &deadline, NULL,
                FUTEX_BITSET_MATCH_ANY);
    }
}

bool sight_collector_start(struct sight_error *err)
{
    // The thread inherits this mask, so no signal meant for the program can land on it.
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    sight_collector_lock();
    uint64_t now_ns = random_state = sight_now_ns();
    next_poll_ns = now_ns + sight_jitter(&random_state, 100 * SIGHT_MS);
    next_flush_ns = now_ns + flush_interval_ns / 2;
    sight_watch_start(now_ns);
    stopping = false;
    int failure = pthread_create(&collector, NULL, run, NULL);
    alive = !failure;
    sight_collector_unlock();
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return !failure ||
           sight_fail(err, SIGHT_SYSTEM, "cannot start the profiler's thread: %s", strerror(failure));
}

void sight_collector_stop(void)
{
    sight_collector_lock();
    bool joinable = alive;
    stopping = true;
    sight_collector_configure(&(struct sight_options){ 0 });
    sight_collector_unlock();
    sight_wake_collector();
    if (joinable)
        pthread_join(collector, NULL);
}

void sight_collector_forked(void)
{
    pthread_mutex_init(&lock, NULL);
    alive = false;
}
