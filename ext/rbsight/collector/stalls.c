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
static const uint64_t frequent_ns = 20 * SIGHT_MS;

static bool has_used_no_cpu(struct sight_ruby_thread *thread, uint64_t cpu_ns)
{
    struct sight_carrier *carrier = thread->carrier;
    return carrier && sight_carrier_cpu_ns(carrier) == cpu_ns;
}

static bool find_stall(struct sight_collector *collector, struct sight_ruby_thread *thread,
                       struct sight_carrier *carrier, uint64_t cpu_ns)
{
    struct sight_thread_log *log = thread->log;
    if (cpu_ns == log->stalled_at_cpu_ns)
        return true;
    // A thread that is off its CPU may just have been preempted, perhaps by this very poll.
    struct sight_task_status status;
    if (!has_used_no_cpu(thread, cpu_ns) || !sight_task_status(getpid(), carrier->tid, &status) ||
        status.runnable || thread->phase != SIGHT_PHASE_HOLDING ||
        !sight_names_read_thread(collector->names, thread, has_used_no_cpu, cpu_ns, &log->stalled))
        return false;
    log->stalled_at_cpu_ns = cpu_ns;
    return true;
}

bool sight_stalls_check_holder(struct sight_collector *collector, struct sight_ruby_thread *thread,
                               uint64_t now_ns, uint64_t elapsed_ns, bool frequent)
{
    struct sight_thread_log *log = thread->log;
    struct sight_carrier *carrier = thread->carrier;
    uint64_t cpu_ns = carrier ? sight_carrier_cpu_ns(carrier) : 0;
    if (cpu_ns)
        sight_timers_check(carrier, cpu_ns);
    if (!cpu_ns || !find_stall(collector, thread, carrier, cpu_ns))
        return false;
    // A frequent poll stands for its whole interval, which is unbiased for stalls of any length. A rare one
    // takes only the time that nothing else explains. Neither may run far ahead of the thread's total.
    uint64_t unwritten_ns =
        SIGHT_EXCESS(sight_held_ns(thread, now_ns) + (frequent ? frequent_ns : 0), log->held_ns);
    uint64_t duration_ns = frequent
                               ? SIGHT_MIN(elapsed_ns, unwritten_ns)
                               : SIGHT_EXCESS(unwritten_ns, SIGHT_EXCESS(cpu_ns, carrier->charged_cpu_ns));
    sight_account_stall(collector, thread, now_ns, duration_ns, log->stalled);
    collector->stalls.stalls_until_ns = now_ns + SIGHT_ALERT_NS;
    return true;
}

static void watch_lock(struct sight_collector *collector, struct sight_ruby_thread *thread, uint64_t now_ns)
{
    uintptr_t mutex = thread->mutex;
    if (!mutex || thread->phase != SIGHT_PHASE_RELEASED)
        return;
    sight_causes_find_lock_owner(collector, thread, mutex);
    sight_account_open_wait(collector, thread, now_ns);
    // An old wait, as in a deadlock, is served well enough by the rare polls.
    if (now_ns < thread->released_ns + SIGHT_ALERT_NS)
        collector->stalls.locks_until_ns = now_ns + SIGHT_SUSPICION_NS;
}

uint64_t sight_stalls_poll(struct sight_collector *collector, uint64_t now_ns)
{
    unsigned rate_hz = collector->rate_hz;
    uint64_t elapsed_ns = SIGHT_EXCESS(now_ns, collector->stalls.polled_ns);
    collector->stalls.polled_ns = now_ns;
    if (!collector->names->vm)
        return 0;
    SIGHT_EACH_THREAD (thread) {
        bool holding = thread->phase == SIGHT_PHASE_HOLDING;
        if ((!holding && !thread->mutex) || !sight_thread_log_of(thread))
            continue;
        if (!holding)
            watch_lock(collector, thread, now_ns);
        else if (now_ns <= collector->stalls.stalls_until_ns ||
                 now_ns >= thread->log->sampled_ns + frequent_ns)
            sight_stalls_check_holder(collector, thread, now_ns, elapsed_ns, collector->stalls.was_alert);
    }
    collector->stalls.was_alert = now_ns < collector->stalls.stalls_until_ns;
    if (collector->stalls.was_alert)
        return SIGHT_SECOND / SIGHT_MAX(SIGHT_MIN(rate_hz, (unsigned)STALL_RATE_MAX), 100U);
    return now_ns < collector->stalls.locks_until_ns
               ? SIGHT_SECOND / SIGHT_MIN(rate_hz, (unsigned)LOCK_RATE_MAX)
               : 0;
}
