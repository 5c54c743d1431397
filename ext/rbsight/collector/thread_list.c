#include "collector/thread_list.h"

#include "base/clock.h"
#include "capture/threads.h"
#include "collector/accounting.h"
#include "collector/causes.h"
#include "collector/drain.h"

static struct sight_vm_threads listed;

static bool list_threads(void)
{
    // Other Ractors start and end threads meanwhile.
    for (int tries = 0; sight_stacks_vm() && tries < 8; tries++) {
        if (sight_vm_list_threads(sight_stacks_vm(), &listed))
            return true;
    }
    listed.threads.count = 0;
    return false;
}

// Nothing keeps a listed thread from ending and being freed, so its struct is only touched once it is pinned
// and then seen to be still there.
static bool identify(struct sight_ruby_thread *thread, const struct sight_vm_thread *seen)
{
    struct sight_vm_thread again;
    thread->candidate = (VALUE)seen->object;
    bool alive = sight_vm_read_thread(sight_stacks_vm(), seen->address, &again) &&
                 again.object == seen->object && !again.ended;
    if (alive)
        sight_thread_identify_at(thread, (VALUE)seen->object, seen->address);
    thread->candidate = 0;
    return alive;
}

static void begin_holding(struct sight_ruby_thread *thread, uint64_t now_ns)
{
    thread->open_ns = 0;
    thread->held = SIGHT_HAS_GVL_HOOKS ? -(int64_t)now_ns : 0;
    thread->phase = SIGHT_PHASE_HOLDING;
    *sight_holder_of(thread->ractor) = thread;
}

// Its phase is taken from the scheduler, since the hooks will only tell of the next change.
static void join_in_mid_wait(struct sight_ruby_thread *thread, const struct sight_vm_thread *seen,
                             uint64_t now_ns)
{
    static struct sight_vm_gvl gvl;
    thread->mutex = seen->locking_mutex;
    if (!SIGHT_HAS_GVL_HOOKS || !sight_vm_read_gvl(sight_stacks_vm(), seen->ractor, &gvl))
        return;
    if (gvl.holder == seen->address)
        begin_holding(thread, now_ns);
    SIGHT_EACH (waiter, &gvl.waiters) {
        if (*waiter == seen->address) {
            thread->ready_ns = now_ns;
            thread->phase = SIGHT_PHASE_READY;
        }
    }
}

static void adopt(const struct sight_vm_thread *seen, uint64_t now_ns, bool at_start)
{
    struct sight_carrier *carrier = seen->tid ? sight_carrier_of((pid_t)seen->tid) : NULL;
    struct sight_ruby_thread *thread = carrier ? carrier->thread : NULL;
    if (thread && !thread->object && thread->phase != SIGHT_PHASE_ENDED) {
        identify(thread, seen);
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
    if (!identify(thread, seen)) {
        sight_thread_remove(thread);
        return;
    }
    join_in_mid_wait(thread, seen, now_ns);
    if (carrier)
        sight_carrier_bind(carrier, thread);
}

void sight_roster_start(VALUE current, uint64_t now_ns)
{
    struct sight_ruby_thread *thread = sight_thread_add(current, now_ns);
    struct sight_carrier *carrier = sight_carrier_own();
    if (thread) {
        begin_holding(thread, now_ns);
        if (carrier)
            sight_carrier_bind(carrier, thread);
    }
    list_threads();
    SIGHT_EACH (seen, &listed.threads) {
        if (!seen->ended && !sight_thread_find((VALUE)seen->object))
            adopt(seen, now_ns, true);
    }
    SIGHT_EACH_THREAD (each)
        sight_account_describe(each, true);
}

void sight_roster_clear(bool forked)
{
    for (uint32_t i = 0; i < sight_shared.threads_used; i++)
        sight_account_close(&sight_shared.threads[i]);
    sight_threads_clear(forked);
    sight_blame_forget();
}

#if SIGHT_HAS_THREAD_SCHEDULER
void sight_roster_update(uint64_t now_ns)
{
    (void)now_ns;
}
#else
// NULL once a second Ractor has been made.
extern void *ruby_single_main_ractor;

void sight_roster_update(uint64_t now_ns)
{
    static uint64_t listed_ns;
    if (ruby_single_main_ractor || now_ns < listed_ns + 20 * SIGHT_MS || !list_threads())
        return;
    listed_ns = now_ns;
    SIGHT_EACH (seen, &listed.threads) {
        if (seen->ractor_id && !seen->ended && !sight_thread_find((VALUE)seen->object))
            adopt(seen, now_ns, false);
    }
}
#endif

// Without a layout, Ruby 3.1 has no poller to do this.
static void end_if_returned(struct sight_ruby_thread *thread)
{
    if (!sight_shared.knows_layout && thread->returned_ns && thread->phase != SIGHT_PHASE_ENDED)
        sight_thread_end(thread, thread->returned_ns);
}

void sight_roster_retire(bool boundary)
{
    // Where only a survey can learn their names, some wait for it.
    int patience = sight_shared.knows_layout || boundary ? 0 : 256;
    SIGHT_EACH_THREAD (thread) {
        end_if_returned(thread);
        if (thread->phase != SIGHT_PHASE_ENDED || patience-- > 0)
            continue;
        // Its last records must be read before its slot is given away.
        if (!sight_drain(0))
            return;
        if (sight_thread_log_of(thread)) {
            sight_thread_charge(thread);
            sight_ledger_settle(thread, thread->ended_ns, true);
            sight_account_describe(thread, true);
        }
        sight_account_close(thread);
        sight_thread_remove(thread);
    }
}

void sight_roster_settle(uint64_t now_ns, bool boundary)
{
    SIGHT_EACH_THREAD (thread) {
        end_if_returned(thread);
        if (thread->phase == SIGHT_PHASE_ENDED || !sight_thread_log_of(thread))
            continue;
        sight_account_describe(thread, boundary);
        sight_ledger_settle(thread, now_ns, boundary);
    }
    sight_roster_retire(boundary);
}
