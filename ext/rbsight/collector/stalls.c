#include "collector/stalls.h"

#include <unistd.h>

#include "base/clock.h"
#include "capture/cpu.h"
#include "collector/accounting.h"
#include "collector/causes.h"
#include "os/task.h"

enum {
    STALL_RATE_MAX = 250,
    LOCK_RATE_MAX = 100,
};
static const uint64_t suspicion_ns = 300 * SIGHT_MS;
static const uint64_t alert_ns = 2 * SIGHT_SECOND;
static const uint64_t frequent_ns = 20 * SIGHT_MS;

static bool was_alert; // at the last poll, so that this one is a frequent one, however late it is
static uint64_t polled_ns, stalls_until_ns, locks_until_ns;

void sight_watch_start(uint64_t now_ns)
{
    polled_ns = now_ns;
    stalls_until_ns = locks_until_ns = 0;
    was_alert = false;
}

bool sight_watch_suspect_stalls(uint64_t now_ns)
{
    // Samples from before the frequent polls began are still arriving for a while.
    static uint64_t suspected_ns;
    if (now_ns < suspected_ns && stalls_until_ns)
        return true;
    // A suspicion that came to nothing is not followed up again at once.
    if (stalls_until_ns && now_ns < stalls_until_ns + alert_ns)
        return false;
    suspected_ns = sight_now_ns();
    stalls_until_ns = suspected_ns + suspicion_ns;
    return true;
}

static bool has_used_no_cpu(struct sight_ruby_thread *thread, uint64_t cpu_ns)
{
    struct sight_carrier *carrier = thread->carrier;
    return carrier && sight_carrier_cpu_ns(carrier) == cpu_ns;
}

static bool find_stall(struct sight_ruby_thread *thread, struct sight_carrier *carrier, uint64_t cpu_ns)
{
    struct sight_thread_log *log = thread->log;
    if (cpu_ns == log->stalled_at_cpu_ns)
        return true;
    // A thread that is off its CPU may just have been preempted, perhaps by this very poll.
    struct sight_task_status status;
    if (!has_used_no_cpu(thread, cpu_ns) || !sight_task_status(getpid(), carrier->tid, &status) ||
        status.runnable || thread->phase != SIGHT_PHASE_HOLDING ||
        !sight_stacks_read(thread, has_used_no_cpu, cpu_ns, &log->places[SIGHT_PLACE_STALLED]))
        return false;
    log->stalled_at_cpu_ns = cpu_ns;
    return true;
}

bool sight_watch_holder(struct sight_ruby_thread *thread, uint64_t now_ns, uint64_t elapsed_ns)
{
    struct sight_thread_log *log = thread->log;
    struct sight_carrier *carrier = thread->carrier;
    bool frequent = !SIGHT_HAS_GVL_HOOKS || was_alert;
    if (!carrier ||
        (now_ns > stalls_until_ns && now_ns < log->sampled_ns + frequent_ns && SIGHT_HAS_GVL_HOOKS))
        return false;
    uint64_t cpu_ns = sight_carrier_cpu_ns(carrier);
    if (!cpu_ns || !find_stall(thread, carrier, cpu_ns))
        return false;
    // A frequent poll stands for its whole interval, which is unbiased for stalls of any length. A rare one
    // takes only the time that nothing else explains. Neither may run far ahead of the thread's total.
    uint64_t unwritten_ns =
        SIGHT_EXCESS(sight_held_ns(thread, now_ns) + (frequent ? frequent_ns : 0), log->held_ns);
    uint64_t duration_ns = frequent
                               ? SIGHT_MIN(elapsed_ns, unwritten_ns)
                               : SIGHT_EXCESS(unwritten_ns, SIGHT_EXCESS(cpu_ns, carrier->charged_cpu_ns));
    sight_ledger_stall(thread, now_ns, duration_ns, log->places[SIGHT_PLACE_STALLED]);
    stalls_until_ns = now_ns + alert_ns;
    return true;
}

static void watch_lock(struct sight_ruby_thread *thread, uint64_t now_ns)
{
    uintptr_t mutex = thread->mutex;
    if (!mutex || thread->phase != SIGHT_PHASE_RELEASED)
        return;
    sight_blame_watch_lock(thread, mutex);
    sight_ledger_settle_wait(thread, now_ns);
    // An old wait, as in a deadlock, is served well enough by the rare polls.
    if (now_ns < thread->released_ns + alert_ns)
        locks_until_ns = now_ns + suspicion_ns;
}

uint64_t sight_watch_poll(uint64_t now_ns, unsigned rate_hz)
{
    uint64_t elapsed_ns = SIGHT_EXCESS(now_ns, polled_ns);
    polled_ns = now_ns;
    if (!sight_shared.knows_layout)
        return 0;
    SIGHT_EACH_THREAD (thread) {
        if (thread->phase == SIGHT_PHASE_HOLDING && sight_thread_log_of(thread))
            sight_watch_holder(thread, now_ns, elapsed_ns);
        else if (thread->mutex && sight_thread_log_of(thread))
            watch_lock(thread, now_ns);
    }
    was_alert = now_ns < stalls_until_ns;
    if (was_alert)
        return SIGHT_SECOND / SIGHT_MAX(SIGHT_MIN(rate_hz, (unsigned)STALL_RATE_MAX), 100U);
    return now_ns < locks_until_ns ? SIGHT_SECOND / SIGHT_MIN(rate_hz, (unsigned)LOCK_RATE_MAX) : 0;
}
