// Ruby 3.1 has no GVL hooks. Each poll reads who holds and who awaits each GVL, which is cheap, and gives the
// elapsed time to those states. Finding out where a thread is costs more, so the threads take turns at that,
// and their time waits for it.
#include "gvl.h"

#include <unistd.h>

#include "base/clock.h"
#include "blame.h"
#include "cpu.h"
#include "ledger.h"
#include "os/task.h"
#include "sessions.h"
#include "threads.h"
#include "watch.h"

// For each poll: reading a thread's clock costs 1, and its stack and status cost this much more.
enum {
    EFFORT = 32,
    EFFORT_OF_READING = 16,
    EFFORT_OF_PARKED = 8, // threads that have not moved get less of it
};

// A poll costs several samples' worth, so they slow down while no thread changes its state or place.
enum {
    RATE_MAX = 150,
    QUIET_RATE_MAX = 50,
};
static const uint64_t quiet_after_ns = 250 * SIGHT_MS;
static uint64_t changed_ns;

static struct sight_vm_gvl gvl;
static uintptr_t gvl_ractor; // whose it is; 0 when it has not been read in this poll

static enum sight_phase phase_of(const struct sight_tracked *thread)
{
    if (thread->ractor != gvl_ractor && !sight_vm_read_gvl(sight_stacks_vm(), thread->ractor, &gvl))
        gvl.waiters.count = 0;
    gvl_ractor = thread->ractor;
    if (gvl.holder == thread->address)
        return SIGHT_PHASE_HOLDING;
    SIGHT_EACH (waiter, &gvl.waiters) {
        if (*waiter == thread->address)
            return SIGHT_PHASE_READY;
    }
    return SIGHT_PHASE_RELEASED;
}

static enum sight_activity activity_of(const struct sight_tracked *thread, int phase)
{
    if (phase == SIGHT_PHASE_RELEASED)
        return thread->account->released_as ? thread->account->released_as : SIGHT_ACTIVITY_BLOCKED;
    return phase == SIGHT_PHASE_READY ? SIGHT_ACTIVITY_READY : SIGHT_ACTIVITY_HOLDING;
}

// Gives the time that the thread has spent in `phase` to the place where it was last seen.
static void place_time(struct sight_tracked *thread, int phase)
{
    struct sight_account *account = thread->account;
    struct sight_event event = {
        .kind = SIGHT_EVENT_TIME,
        .activity = (uint8_t)activity_of(thread, phase),
        .time_ns = account->polled_ns - account->unplaced_ns[phase],
        .duration_ns = account->unplaced_ns[phase],
        .stack = account->places[SIGHT_PLACE_WAITING].stack,
        .labels = account->places[SIGHT_PLACE_WAITING].labels,
    };
    if (!event.duration_ns)
        return;
    account->unplaced_ns[phase] = 0;
    if (phase == SIGHT_PHASE_READY) {
        event.count = account->newly_ready;
        account->newly_ready = false;
        sight_blame_gvl_wait(thread, event, event.time_ns, account->polled_ns,
                             *sight_holder_of(thread->ractor));
    } else if (event.activity == SIGHT_ACTIVITY_BLOCKED) {
        event.count = (uint32_t)account->unplaced_blocks;
        account->unplaced_blocks = 0;
        sight_blame_block(thread, event, thread->mutex);
    } else {
        if (!sight_shared.uses_signals)
            event.weight = sight_ledger_take_unsampled_cpu(thread, event.duration_ns);
        sight_sessions_write(thread, &event, 0, 0);
    }
}

static void advance(struct sight_tracked *thread, uint64_t now_ns)
{
    struct sight_account *account = thread->account;
    uint64_t elapsed_ns = SIGHT_EXCESS(now_ns, account->polled_ns);
    account->polled_ns += elapsed_ns;
    if (account->polled_phase == SIGHT_PHASE_HOLDING)
        thread->held += (int64_t)elapsed_ns;
    else
        account->unplaced_ns[account->polled_phase] += elapsed_ns;
}

// Ends the state that the thread was last seen in.
static void leave_state(struct sight_tracked *thread)
{
    struct sight_account *account = thread->account;
    bool holding = account->polled_phase == SIGHT_PHASE_HOLDING;
    if (account->placed && !holding)
        place_time(thread, account->polled_phase);
    sight_ledger_spell(thread, activity_of(thread, account->polled_phase), account->polled_ns,
                       holding ? (struct sight_named_stack){ 0 } : account->places[SIGHT_PLACE_WAITING]);
}

// The blocks that fell between inspections were short ones, so they go to a wait that no second inspection
// has found. A lock's waiter blocks twice: its waker still has the GVL.
static void place_unseen_blocks(struct sight_tracked *thread)
{
    struct sight_account *account = thread->account;
    if (!account->placed || account->parked ||
        activity_of(thread, account->polled_phase) != SIGHT_ACTIVITY_BLOCKED)
        return;
    account->unplaced_blocks += account->unseen_blocks / (thread->mutex ? 2 : 1);
    account->unseen_blocks = 0;
}

static void enter_phase(struct sight_tracked *thread, enum sight_phase phase, uint64_t now_ns)
{
    struct sight_account *account = thread->account;
    if (phase == SIGHT_PHASE_HOLDING)
        *sight_holder_of(thread->ractor) = thread;
    if (phase == account->polled_phase)
        return;
    // The change is put halfway between the polls, which is unbiased whatever their rate does.
    changed_ns = now_ns;
    advance(thread, now_ns - SIGHT_EXCESS(now_ns, account->polled_ns) / 2);
    place_unseen_blocks(thread);
    leave_state(thread);
    account->polled_phase = (uint8_t)phase;
    account->placed = account->parked = false;
    account->newly_ready |= phase == SIGHT_PHASE_READY;
    thread->phase = phase;
    thread->releases++;
}

static bool stays_without_gvl(struct sight_tracked *thread, uint64_t cfp)
{
    sight_addr now_cfp = 0;
    uintptr_t ec = sight_word_at(thread->address, sight_shared.layout.thread.ec);
    sight_memory_read(&sight_shared.memory.memory, ec + (uintptr_t)sight_shared.layout.ec.cfp, &now_cfp,
                      sizeof now_cfp);
    return now_cfp == cfp && !sight_is_scheduled(thread);
}

static bool read_place(struct sight_tracked *thread, struct sight_named_stack *named)
{
    sight_addr cfp = 0;
    uintptr_t ec = sight_word_at(thread->address, sight_shared.layout.thread.ec);
    return sight_memory_read(&sight_shared.memory.memory, ec + (uintptr_t)sight_shared.layout.ec.cfp, &cfp,
                             sizeof cfp) &&
           sight_stacks_read(thread, stays_without_gvl, cfp, named);
}

// The kernel counts every block, those that no poll saw included.
static void count_blocks(struct sight_account *account, uint64_t blocks, bool same_lock)
{
    uint64_t gained = account->seen_blocks ? SIGHT_EXCESS(blocks + 1, account->seen_blocks) : 1;
    account->seen_blocks = blocks + 1;
    // A waiter wakes once to time the holder's slice. Twice means that it has run, and blocked on the way.
    if (account->polled_phase == SIGHT_PHASE_READY && gained >= 2) {
        account->newly_ready = true;
        account->unplaced_blocks++;
    } else if (account->polled_phase == SIGHT_PHASE_RELEASED && same_lock && gained == 1) {
        // It has only woken to look for a deadlock.
        account->parked = true;
    } else if (account->polled_phase == SIGHT_PHASE_RELEASED && gained) {
        account->unplaced_blocks++;
        account->unseen_blocks += gained - 1;
    }
}

// The last `since_ns` of the thread's time belongs to what is found now.
static void move_to(struct sight_tracked *thread, struct sight_named_stack named,
                    enum sight_activity released_as, uintptr_t mutex, uint64_t since_ns)
{
    struct sight_account *account = thread->account;
    struct sight_named_stack *place = &account->places[SIGHT_PLACE_WAITING];
    bool same = named.stack == place->stack && named.labels == place->labels &&
                released_as == account->released_as && mutex == thread->mutex;
    if (account->placed && !same) {
        since_ns = SIGHT_MIN(since_ns, account->unplaced_ns[account->polled_phase]);
        account->unplaced_ns[account->polled_phase] -= since_ns;
        account->polled_ns -= since_ns;
        leave_state(thread);
        advance(thread, account->polled_ns + since_ns);
    }
    *place = named;
    account->released_as = (uint8_t)released_as;
    thread->mutex = mutex;
    account->placed = true;
}

// Returns the effort spent.
static int inspect(struct sight_tracked *thread, uint64_t now_ns)
{
    struct sight_account *account = thread->account;
    struct sight_carrier *carrier = thread->carrier;
    uint64_t cpu_ns = carrier ? sight_carrier_cpu_ns(carrier) : 0;
    uint64_t since_ns = SIGHT_EXCESS(now_ns, account->inspected_ns);
    bool was_parked = account->parked;
    bool parked = account->placed && cpu_ns && cpu_ns == account->seen_cpu_ns &&
                  account->released_as != SIGHT_ACTIVITY_NATIVE;
    if (!parked)
        place_unseen_blocks(thread);
    account->inspected_ns = now_ns;
    account->parked = parked;
    if (account->parked && thread->mutex) {
        sight_blame_watch_lock(thread, thread->mutex);
        place_time(thread, account->polled_phase);
    }
    if (account->parked)
        return thread->mutex ? EFFORT_OF_PARKED : 1;

    struct sight_vm_thread seen;
    struct sight_task_status status = { 0 };
    struct sight_named_stack named;
    if (!sight_vm_read_thread(sight_stacks_vm(), thread->address, &seen))
        return 1;

    if (!carrier || !sight_task_status(getpid(), carrier->tid, &status) || !read_place(thread, &named))
        return EFFORT_OF_READING;
    // A thread that has just been woken is runnable too, but it has hardly used the CPU.
    bool busy = cpu_ns - account->seen_cpu_ns > since_ns / 8 || status.blocks + 1 == account->seen_blocks;
    bool native = status.runnable && busy && !was_parked;
    if (account->placed && account->polled_phase == SIGHT_PHASE_READY && status.blocks > account->seen_blocks)
        place_time(thread, SIGHT_PHASE_READY);
    bool same_lock = account->placed && thread->mutex && thread->mutex == seen.locking_mutex;
    move_to(thread, named, native ? SIGHT_ACTIVITY_NATIVE : SIGHT_ACTIVITY_BLOCKED, seen.locking_mutex,
            since_ns / 2);
    changed_ns = now_ns;
    count_blocks(account, status.blocks, same_lock);
    account->seen_cpu_ns = cpu_ns;
    thread->releases++;
    if (thread->mutex)
        sight_blame_watch_lock(thread, thread->mutex);
    return EFFORT_OF_READING;
}

static void inspect_in_turn(uint64_t now_ns, bool parked, int effort)
{
    static uint32_t next[2];
    uint32_t count = sight_shared.threads_used;
    for (uint32_t i = 0; i < count && effort > 0; i++) {
        struct sight_tracked *thread = &sight_shared.threads[next[parked]++ % count];
        if (thread->use == SIGHT_SLOT_LIVE && thread->phase < SIGHT_PHASE_HOLDING && thread->account &&
            thread->account->parked == parked && thread->account->inspected_ns != now_ns)
            effort -= inspect(thread, now_ns);
    }
}

// The thread is pinned, so its status can be read directly.
static bool has_ended(struct sight_tracked *thread, uint64_t now_ns)
{
    enum {
        STATUS_MASK = 3
    };
    const struct sight_layout *layout = &sight_shared.layout;
    uint8_t bits = *(const volatile uint8_t *)(thread->address + (uintptr_t)layout->thread.status_bit / 8);
    if (!thread->returned_ns &&
        (bits >> layout->thread.status_bit % 8 & STATUS_MASK) != layout->thread.killed)
        return false;
    uint64_t polled_ns = thread->account->polled_ns;
    uint64_t ended_ns =
        thread->returned_ns ? thread->returned_ns : polled_ns + SIGHT_EXCESS(now_ns, polled_ns) / 2;
    ended_ns = SIGHT_MAX(ended_ns, polled_ns);
    advance(thread, ended_ns);
    sight_thread_end(thread, ended_ns);
    return true;
}

uint64_t sight_gvl_poll(uint64_t now_ns, unsigned rate_hz)
{
    gvl_ractor = 0;
    SIGHT_EACH_THREAD (thread) {
        if (thread->phase == SIGHT_PHASE_ENDED || !thread->object || !sight_account_of(thread) ||
            has_ended(thread, now_ns))
            continue;
        uint64_t elapsed_ns = SIGHT_EXCESS(now_ns, thread->account->polled_ns);
        enter_phase(thread, phase_of(thread), now_ns);
        advance(thread, now_ns);
        if (thread->phase == SIGHT_PHASE_HOLDING && sight_watch_holder(thread, now_ns, elapsed_ns))
            changed_ns = now_ns;
    }
    inspect_in_turn(now_ns, false, EFFORT);
    inspect_in_turn(now_ns, true, EFFORT_OF_PARKED);
    bool quiet = now_ns > changed_ns + quiet_after_ns && !(sight_shared.features & SIGHT_FEATURE_TIMELINE);
    return SIGHT_SECOND / SIGHT_MIN(rate_hz, quiet ? (unsigned)QUIET_RATE_MAX : RATE_MAX);
}

void sight_gvl_poll_settle(struct sight_tracked *thread, uint64_t now_ns, bool boundary)
{
    struct sight_account *account = thread->account;
    advance(thread, now_ns);
    if (boundary && !account->placed && thread->phase < SIGHT_PHASE_HOLDING)
        inspect(thread, now_ns);
    leave_state(thread);
    for (int phase = 0; boundary && phase < SIGHT_PHASE_HOLDING; phase++)
        place_time(thread, phase);
}
