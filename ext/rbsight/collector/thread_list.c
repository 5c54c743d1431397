#include "collector/thread_list.h"

#include "base/clock.h"
#include "capture/pins.h"
#include "capture/threads.h"
#include "collector/accounting.h"
#include "collector/drain.h"
#include "collector/off_cpu.h"
#include "sources/sources.h"

static bool list_threads(struct sight_collector *collector)
{
    // Other Ractors start and end threads meanwhile.
    for (int tries = 0; collector->names->vm && tries < 8; tries++) {
        if (sight_vm_list_threads(collector->names->vm, &collector->listed.threads))
            return true;
    }
    collector->listed.threads.threads.count = 0;
    return false;
}

// Nothing keeps a listed thread from ending and being freed, so its struct is only touched once it is pinned
// and then seen to be still there.
static bool identify(struct sight_collector *collector, struct sight_ruby_thread *thread,
                     const struct sight_vm_thread *seen)
{
    struct sight_vm_thread again;
    thread->candidate = (VALUE)seen->object;
    bool alive = sight_vm_read_thread(collector->names->vm, seen->address, &again) &&
                 again.object == seen->object && !again.ended;
    if (alive)
        sight_thread_identify_at(thread, (VALUE)seen->object, seen->address);
    thread->candidate = 0;
    return alive;
}

// Its phase is taken from the scheduler, since the hooks will only tell of the next change.
static void join_in_mid_wait(struct sight_collector *collector, struct sight_ruby_thread *thread,
                             const struct sight_vm_thread *seen, uint64_t now_ns)
{
    struct sight_vm_gvl *gvl = &collector->gvl.state;
    thread->mutex = seen->locking_mutex;
    if (!sight_vm_read_gvl(collector->names->vm, seen->ractor, gvl))
        return;
    if (gvl->holder == seen->address)
        collector->states->join(thread, SIGHT_PHASE_HOLDING, now_ns);
    SIGHT_EACH (waiter, &gvl->waiters) {
        if (*waiter == seen->address)
            collector->states->join(thread, SIGHT_PHASE_READY, now_ns);
    }
}

static void adopt(struct sight_collector *collector, const struct sight_vm_thread *seen, uint64_t now_ns,
                  bool at_start)
{
    struct sight_carrier *carrier = seen->tid ? sight_carrier_of((pid_t)seen->tid) : NULL;
    struct sight_ruby_thread *thread = carrier ? carrier->thread : NULL;
    if (thread && !thread->object && thread->phase != SIGHT_PHASE_ENDED) {
        identify(collector, thread, seen);
        return;
    }
    // Ruby 3.2's hooks will announce one that has not begun, and all that begin later.
    if (SIGHT_HAS_GVL_HOOKS && !SIGHT_HAS_THREAD_SCHEDULER && (!at_start || !carrier))
        return;
    if (!at_start && !carrier)
        return;
    thread = sight_thread_add(0, now_ns);
    if (!thread)
        return;
    if (!identify(collector, thread, seen)) {
        sight_pins_release_thread(thread);
        return;
    }
    join_in_mid_wait(collector, thread, seen, now_ns);
    if (carrier)
        sight_carrier_bind(carrier, thread);
}

void sight_thread_list_start(struct sight_collector *collector, VALUE current, uint64_t now_ns)
{
    struct sight_ruby_thread *thread = sight_thread_add(current, now_ns);
    struct sight_carrier *carrier = sight_carrier_own();
    if (thread) {
        sight_shared.main_ractor = thread->ractor;
        collector->states->join(thread, SIGHT_PHASE_HOLDING, now_ns);
        if (carrier)
            sight_carrier_bind(carrier, thread);
    }
    list_threads(collector);
    SIGHT_EACH (seen, &collector->listed.threads.threads) {
        if (!seen->ended && !sight_thread_find((VALUE)seen->object))
            adopt(collector, seen, now_ns, true);
    }
    SIGHT_EACH_THREAD (each) {
        sight_thread_log_describe(collector, each, true);
        if (each->log)
            sight_forget_starved(each);
    }
}

#if SIGHT_HAS_THREAD_SCHEDULER
void sight_thread_list_update(struct sight_collector *collector, uint64_t now_ns)
{
    (void)collector, (void)now_ns;
}
#else
// NULL once a second Ractor has been made.
extern void *ruby_single_main_ractor;

void sight_thread_list_update(struct sight_collector *collector, uint64_t now_ns)
{
    if (ruby_single_main_ractor || now_ns < collector->listed.time_ns + 20 * SIGHT_MS ||
        !list_threads(collector))
        return;
    collector->listed.time_ns = now_ns;
    SIGHT_EACH (seen, &collector->listed.threads.threads) {
        if (seen->ractor_id && !seen->ended && !sight_thread_find((VALUE)seen->object))
            adopt(collector, seen, now_ns, false);
    }
}
#endif

void sight_thread_list_retire(struct sight_collector *collector, bool boundary)
{
    // Before Ruby 3.3 a thread can be given its name before it is known, so some wait for a survey.
    int patience = collector->names->vm || SIGHT_HAS_THREAD_SCHEDULER || boundary ? 0 : 256;
    SIGHT_EACH_THREAD (thread) {
        if (thread->phase != SIGHT_PHASE_ENDED || patience-- > 0)
            continue;
        // Its last records must be read before its slot is given away.
        if (!sight_drain(collector, 0))
            return;
        if (sight_thread_log_of(thread)) {
            sight_thread_charge(thread);
            sight_account_settle(collector, thread, thread->ended_ns, true);
            sight_thread_log_describe(collector, thread, true);
        }
        sight_thread_log_close(thread);
        sight_pins_release_thread(thread);
    }
}

void sight_thread_list_settle(struct sight_collector *collector, uint64_t now_ns, bool boundary)
{
    SIGHT_EACH_THREAD (thread) {
        if (thread->phase == SIGHT_PHASE_ENDED || !sight_thread_log_of(thread))
            continue;
        sight_thread_log_describe(collector, thread, boundary);
        sight_account_settle(collector, thread, now_ns, boundary);
    }
    sight_thread_list_retire(collector, boundary);
    // No session may get a stack from before its start.
    if (boundary)
        collector->spare.count = 0;
}
