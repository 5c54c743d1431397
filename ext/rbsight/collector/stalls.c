#include "collector/stalls.h"

#include <unistd.h>

#include "base/clock.h"
#include "capture/cpu.h"
#include "collector/accounting.h"
#include "collector/causes.h"
#include "collector/off_cpu.h"
#include "os/task.h"

enum {
    STALL_RATE_MAX = 250,
    LOCK_RATE_MAX = 100,
};

static bool has_used_no_cpu(struct sight_ruby_thread *thread, uint64_t cpu_ns)
{
    struct sight_carrier *carrier = thread->carrier;
    return carrier && sight_carrier_cpu_ns(carrier) == cpu_ns;
}

static bool find_stall(struct sight_collector *collector, struct sight_ruby_thread *thread, pid_t tid,
                       uint64_t cpu_ns, struct sight_place *place)
{
    *place = thread->log->stall.place;
    if (cpu_ns == thread->log->stall.cpu_ns)
        return true;
    // A thread that is off its CPU may just have been preempted, perhaps by this very poll.
    struct sight_task_status status;
    return has_used_no_cpu(thread, cpu_ns) && sight_task_status(getpid(), tid, &status) && !status.runnable &&
           thread->phase == SIGHT_PHASE_HOLDING &&
           sight_names_read_thread(collector->names, thread, has_used_no_cpu, cpu_ns, place);
}

bool sight_stalls_check(struct sight_collector *collector, struct sight_ruby_thread *thread, uint64_t now_ns)
{
    struct sight_carrier *carrier = thread->carrier;
    uint64_t cpu_ns = carrier && carrier->thread == thread ? sight_carrier_cpu_ns(carrier) : 0;
    bool holding = cpu_ns && thread->phase == SIGHT_PHASE_HOLDING;
    if (holding)
        sight_timers_check(carrier, cpu_ns);
    struct sight_place place;
    bool stalled = holding && find_stall(collector, thread, carrier->tid, cpu_ns, &place);
    if (stalled) {
        sight_place_ids(collector->names, &place);
        sight_causes_note_holder(collector, thread, now_ns, place);
        collector->stalls.stalls_until_ns = now_ns + SIGHT_ALERT_NS;
    }
    if (stalled || thread->log->stall.seen_ns)
        sight_account_stall(collector, thread, now_ns, cpu_ns, stalled ? &place : NULL);
    return stalled;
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
    struct sight_stall_polls *polls = &collector->stalls;
    if (!collector->names->vm)
        return 0;
    bool any_holding = false;
    SIGHT_EACH_THREAD (thread) {
        bool holding = thread->phase == SIGHT_PHASE_HOLDING;
        any_holding |= holding;
        if ((!holding && !thread->mutex && !(thread->log && thread->log->stall.seen_ns)) ||
            !sight_thread_log_of(thread))
            continue;
        bool overdue =
            now_ns <= polls->stalls_until_ns || now_ns >= thread->log->sampled_ns + SIGHT_WATCHDOG_NS;
        if (thread->log->stall.seen_ns || (holding && overdue))
            sight_stalls_check(collector, thread, now_ns);
        if (!holding)
            watch_lock(collector, thread, now_ns);
    }
    if (now_ns < polls->stalls_until_ns)
        return SIGHT_SECOND / SIGHT_MAX(SIGHT_MIN(collector->rate_hz, (unsigned)STALL_RATE_MAX), 100U);
    if (any_holding && !sight_shared.watchdog_due_ns)
        sight_watchdog_feed(now_ns);
    return now_ns < polls->locks_until_ns
               ? SIGHT_SECOND / SIGHT_MIN(collector->rate_hz, (unsigned)LOCK_RATE_MAX)
               : 0;
}
