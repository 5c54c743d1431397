// Ruby 3.1 has no GVL hooks. Each poll reads who holds and who awaits each GVL, which is cheap, and gives the
// elapsed time to those states. Finding out where a thread is costs more, so the threads take turns at that,
// and their time waits for it.
#include "sources/sources.h"

#include <unistd.h>

#include "base/clock.h"
#include "capture/cpu.h"
#include "capture/threads.h"
#include "collector/accounting.h"
#include "collector/causes.h"
#include "collector/sessions.h"
#include "collector/stalls.h"
#include "os/task.h"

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

static enum sight_phase phase_of(const struct sight_ruby_thread *thread)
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

static enum sight_activity activity_of(const struct sight_ruby_thread *thread, int phase)
{
    if (phase == SIGHT_PHASE_RELEASED)
        return thread->log->released_as ? thread->log->released_as : SIGHT_ACTIVITY_BLOCKED;
    return phase == SIGHT_PHASE_READY ? SIGHT_ACTIVITY_READY : SIGHT_ACTIVITY_HOLDING;
}

// Gives the time that the thread has spent in `phase` to the place where it was last seen.
static void place_time(struct sight_ruby_thread *thread, int phase)
{
    struct sight_thread_log *log = thread->log;
    struct sight_event event = {
        .kind = SIGHT_EVENT_TIME,
        .activity = (uint8_t)activity_of(thread, phase),
        .time_ns = log->polled_ns - log->unplaced_ns[phase],
        .duration_ns = log->unplaced_ns[phase],
        .stack = log->places[SIGHT_PLACE_WAITING].stack,
        .labels = log->places[SIGHT_PLACE_WAITING].labels,
    };
    if (!event.duration_ns)
        return;
    log->unplaced_ns[phase] = 0;
    if (phase == SIGHT_PHASE_READY) {
        event.count = log->newly_ready;
        log->newly_ready = false;
        sight_blame_gvl_wait(thread, event, event.time_ns, log->polled_ns, *sight_holder_of(thread->ractor));
    } else if (event.activity == SIGHT_ACTIVITY_BLOCKED) {
        event.count = (uint32_t)log->unplaced_blocks;
        log->unplaced_blocks = 0;
        sight_blame_block(thread, event, thread->mutex);
    } else {
        if (!sight_shared.uses_signals)
            event.weight = sight_ledger_take_unsampled_cpu(thread, event.duration_ns);
        sight_sessions_write(thread, &event, 0, 0);
    }
}

static void advance(struct sight_ruby_thread *thread, uint64_t now_ns)
{
    struct sight_thread_log *log = thread->log;
    uint64_t elapsed_ns = SIGHT_EXCESS(now_ns, log->polled_ns);
    log->polled_ns += elapsed_ns;
    if (log->polled_phase == SIGHT_PHASE_HOLDING)
        thread->held += (int64_t)elapsed_ns;
    else
        log->unplaced_ns[log->polled_phase] += elapsed_ns;
}

// Ends the state that the thread was last seen in.
static void leave_state(struct sight_ruby_thread *thread)
{
    struct sight_thread_log *log = thread->log;
    bool holding = log->polled_phase == SIGHT_PHASE_HOLDING;
    if (log->placed && !holding)
        place_time(thread, log->polled_phase);
    sight_ledger_spell(thread, activity_of(thread, log->polled_phase), log->polled_ns,
                       holding ? (struct sight_named_stack){ 0 } : log->places[SIGHT_PLACE_WAITING]);
}

// The blocks that fell between inspections were short ones, so they go to a wait that no second inspection
// has found. A lock's waiter blocks twice: its waker still has the GVL.
static void place_unseen_blocks(struct sight_ruby_thread *thread)
{
    struct sight_thread_log *log = thread->log;
    if (!log->placed || log->parked || activity_of(thread, log->polled_phase) != SIGHT_ACTIVITY_BLOCKED)
        return;
    log->unplaced_blocks += log->unseen_blocks / (thread->mutex ? 2 : 1);
    log->unseen_blocks = 0;
}

static void enter_phase(struct sight_ruby_thread *thread, enum sight_phase phase, uint64_t now_ns)
{
    struct sight_thread_log *log = thread->log;
    if (phase == SIGHT_PHASE_HOLDING)
        *sight_holder_of(thread->ractor) = thread;
    if (phase == log->polled_phase)
        return;
    // The change is put halfway between the polls, which is unbiased whatever their rate does.
    changed_ns = now_ns;
    advance(thread, now_ns - SIGHT_EXCESS(now_ns, log->polled_ns) / 2);
    place_unseen_blocks(thread);
    leave_state(thread);
    log->polled_phase = (uint8_t)phase;
    log->placed = log->parked = false;
    log->newly_ready |= phase == SIGHT_PHASE_READY;
    thread->phase = phase;
    thread->releases++;
}

static bool stays_without_gvl(struct sight_ruby_thread *thread, uint64_t cfp)
{
    sight_addr now_cfp = 0;
    uintptr_t ec = sight_load_word(thread->address, sight_shared.layout.thread.ec);
    sight_memory_read(&sight_shared.memory.memory, ec + (uintptr_t)sight_shared.layout.ec.cfp, &now_cfp,
                      sizeof now_cfp);
    return now_cfp == cfp && !sight_is_scheduled(thread);
}

static bool read_place(struct sight_ruby_thread *thread, struct sight_named_stack *named)
{
    sight_addr cfp = 0;
    uintptr_t ec = sight_load_word(thread->address, sight_shared.layout.thread.ec);
    return sight_memory_read(&sight_shared.memory.memory, ec + (uintptr_t)sight_shared.layout.ec.cfp, &cfp,
                             sizeof cfp) &&
           sight_stacks_read(thread, stays_without_gvl, cfp, named);
}

// The kernel counts every block, those that no poll saw included.
static void count_blocks(struct sight_thread_log *log, uint64_t blocks, bool same_lock)
{
    uint64_t gained = log->seen_blocks ? SIGHT_EXCESS(blocks + 1, log->seen_blocks) : 1;
    log->seen_blocks = blocks + 1;
    // A waiter wakes once to time the holder's slice. Twice means that it has run, and blocked on the way.
    if (log->polled_phase == SIGHT_PHASE_READY && gained >= 2) {
        log->newly_ready = true;
        log->unplaced_blocks++;
    } else if (log->polled_phase == SIGHT_PHASE_RELEASED && same_lock && gained == 1) {
        // It has only woken to look for a deadlock.
        log->parked = true;
    } else if (log->polled_phase == SIGHT_PHASE_RELEASED && gained) {
        log->unplaced_blocks++;
        log->unseen_blocks += gained - 1;
    }
}

// The last `since_ns` of the thread's time belongs to what is found now.
static void move_to(struct sight_ruby_thread *thread, struct sight_named_stack named,
                    enum sight_activity released_as, uintptr_t mutex, uint64_t since_ns)
{
    struct sight_thread_log *log = thread->log;
    struct sight_named_stack *place = &log->places[SIGHT_PLACE_WAITING];
    bool same = named.stack == place->stack && named.labels == place->labels &&
                released_as == log->released_as && mutex == thread->mutex;
    if (log->placed && !same) {
        since_ns = SIGHT_MIN(since_ns, log->unplaced_ns[log->polled_phase]);
        log->unplaced_ns[log->polled_phase] -= since_ns;
        log->polled_ns -= since_ns;
        leave_state(thread);
        advance(thread, log->polled_ns + since_ns);
    }
    *place = named;
    log->released_as = (uint8_t)released_as;
    thread->mutex = mutex;
    log->placed = true;
}

// Returns the effort spent.
static int inspect(struct sight_ruby_thread *thread, uint64_t now_ns)
{
    struct sight_thread_log *log = thread->log;
    struct sight_carrier *carrier = thread->carrier;
    uint64_t cpu_ns = carrier ? sight_carrier_cpu_ns(carrier) : 0;
    uint64_t since_ns = SIGHT_EXCESS(now_ns, log->inspected_ns);
    bool was_parked = log->parked;
    bool parked =
        log->placed && cpu_ns && cpu_ns == log->seen_cpu_ns && log->released_as != SIGHT_ACTIVITY_NATIVE;
    if (!parked)
        place_unseen_blocks(thread);
    log->inspected_ns = now_ns;
    log->parked = parked;
    if (log->parked && thread->mutex) {
        sight_blame_watch_lock(thread, thread->mutex);
        place_time(thread, log->polled_phase);
    }
    if (log->parked)
        return thread->mutex ? EFFORT_OF_PARKED : 1;

    struct sight_vm_thread seen;
    struct sight_task_status status = { 0 };
    struct sight_named_stack named;
    if (!sight_vm_read_thread(sight_stacks_vm(), thread->address, &seen))
        return 1;

    if (!carrier || !sight_task_status(getpid(), carrier->tid, &status) || !read_place(thread, &named))
        return EFFORT_OF_READING;
    // A thread that has just been woken is runnable too, but it has hardly used the CPU.
    bool busy = cpu_ns - log->seen_cpu_ns > since_ns / 8 || status.blocks + 1 == log->seen_blocks;
    bool native = status.runnable && busy && !was_parked;
    if (log->placed && log->polled_phase == SIGHT_PHASE_READY && status.blocks > log->seen_blocks)
        place_time(thread, SIGHT_PHASE_READY);
    bool same_lock = log->placed && thread->mutex && thread->mutex == seen.locking_mutex;
    move_to(thread, named, native ? SIGHT_ACTIVITY_NATIVE : SIGHT_ACTIVITY_BLOCKED, seen.locking_mutex,
            since_ns / 2);
    changed_ns = now_ns;
    count_blocks(log, status.blocks, same_lock);
    log->seen_cpu_ns = cpu_ns;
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
        struct sight_ruby_thread *thread = &sight_shared.threads[next[parked]++ % count];
        if (thread->use == SIGHT_SLOT_LIVE && thread->phase < SIGHT_PHASE_HOLDING && thread->log &&
            thread->log->parked == parked && thread->log->inspected_ns != now_ns)
            effort -= inspect(thread, now_ns);
    }
}

// The thread is pinned, so its status can be read directly.
static bool has_ended(struct sight_ruby_thread *thread, uint64_t now_ns)
{
    enum {
        STATUS_MASK = 3
    };
    const struct sight_layout *layout = &sight_shared.layout;
    uint8_t bits = *(const volatile uint8_t *)(thread->address + (uintptr_t)layout->thread.status_bit / 8);
    if (!thread->returned_ns &&
        (bits >> layout->thread.status_bit % 8 & STATUS_MASK) != layout->thread.killed)
        return false;
    uint64_t polled_ns = thread->log->polled_ns;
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
        if (thread->phase == SIGHT_PHASE_ENDED || !thread->object || !sight_thread_log_of(thread) ||
            has_ended(thread, now_ns))
            continue;
        uint64_t elapsed_ns = SIGHT_EXCESS(now_ns, thread->log->polled_ns);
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

void sight_gvl_poll_settle(struct sight_ruby_thread *thread, uint64_t now_ns, bool boundary)
{
    struct sight_thread_log *log = thread->log;
    advance(thread, now_ns);
    if (boundary && !log->placed && thread->phase < SIGHT_PHASE_HOLDING)
        inspect(thread, now_ns);
    leave_state(thread);
    for (int phase = 0; boundary && phase < SIGHT_PHASE_HOLDING; phase++)
        place_time(thread, phase);
}
