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
#include "collector/off_cpu.h"
#include "collector/sessions.h"
#include "collector/stalls.h"
#include "os/task.h"

#if !SIGHT_HAS_GVL_HOOKS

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
static const uint64_t quiet_after_ns = 250 * SIGHT_MS, short_wait_ns = 30 * SIGHT_MS;

static enum sight_phase phase_of(struct sight_collector *collector, const struct sight_ruby_thread *thread)
{
    if (thread->ractor != collector->gvl.ractor &&
        !sight_vm_read_gvl(collector->names->vm, thread->ractor, &collector->gvl.state))
        collector->gvl.state.waiters.count = 0;
    collector->gvl.ractor = thread->ractor;
    if (collector->gvl.state.holder == thread->address)
        return SIGHT_PHASE_HOLDING;
    SIGHT_EACH (waiter, &collector->gvl.state.waiters) {
        // Killed threads queue for the GVL only to end.
        if (*waiter == thread->address && !sight_shared.exiting)
            return SIGHT_PHASE_READY;
    }
    return SIGHT_PHASE_RELEASED;
}

static enum sight_activity activity_of(const struct sight_ruby_thread *thread, int phase)
{
    if (phase == SIGHT_PHASE_RELEASED)
        return thread->log->polled.released_as ? thread->log->polled.released_as : SIGHT_ACTIVITY_BLOCKED;
    return phase == SIGHT_PHASE_READY ? SIGHT_ACTIVITY_READY : SIGHT_ACTIVITY_HOLDING;
}

// On a crowded machine, a thread is off its CPU for the same share of its time with and without the GVL.
static uint64_t take_native_cpu(struct sight_ruby_thread *thread, uint64_t native_ns)
{
    sight_thread_charge(thread);
    const struct sight_thread_log *log = thread->log;
    uint64_t held_ns = SIGHT_EXCESS(sight_held_ns(thread, log->polled.until_ns), log->held_ns);
    double share = (double)native_ns / (double)(native_ns + held_ns);
    uint64_t cpu_ns = (uint64_t)(share * (double)SIGHT_EXCESS(thread->cpu_ns, log->cpu_ns));
    return sight_take_unsampled_cpu(thread, SIGHT_MIN(cpu_ns, native_ns));
}

// Gives the time that the thread has spent in `phase` to the place where it was last seen.
static void place_time(struct sight_collector *collector, struct sight_ruby_thread *thread, int phase)
{
    struct sight_thread_log *log = thread->log;
    struct sight_named_stack place = sight_place_ids(collector->names, &log->waiting);
    struct sight_event event = {
        .kind = SIGHT_EVENT_TIME,
        .activity = (uint8_t)activity_of(thread, phase),
        .time_ns = log->polled.until_ns - log->polled.unplaced_ns[phase],
        .duration_ns = log->polled.unplaced_ns[phase],
        .stack = place.stack,
        .labels = place.labels,
    };
    if (!event.duration_ns)
        return;
    log->polled.unplaced_ns[phase] = 0;
    bool native = event.activity == SIGHT_ACTIVITY_NATIVE;
    if (native && !sight_shared.uses_signals)
        event.weight = take_native_cpu(thread, event.duration_ns);
    uint64_t starved_ns =
        native ? sight_claim_starved(thread, log->polled.until_ns, event.duration_ns - event.weight) : 0;
    sight_write_time(collector, thread, SIGHT_ACTIVITY_STARVED, log->polled.until_ns, starved_ns,
                     log->waiting);
    event.duration_ns -= starved_ns;
    if (phase == SIGHT_PHASE_READY) {
        event.count = log->polled.newly_ready;
        log->polled.newly_ready = false;
        sight_write_gvl_wait(collector, thread, event, event.time_ns, log->polled.until_ns,
                             *sight_holder_of(thread->ractor));
    } else if (event.activity == SIGHT_ACTIVITY_BLOCKED) {
        event.count = (uint32_t)log->polled.unplaced_blocks;
        log->polled.unplaced_blocks = 0;
        sight_write_block(collector, thread, event, thread->mutex);
    } else {
        sight_sessions_write(collector, thread, &event, 0, 0);
    }
}

static void advance(struct sight_ruby_thread *thread, uint64_t now_ns)
{
    struct sight_thread_log *log = thread->log;
    uint64_t elapsed_ns = SIGHT_EXCESS(now_ns, log->polled.until_ns);
    log->polled.until_ns += elapsed_ns;
    if (log->polled.phase == SIGHT_PHASE_HOLDING)
        thread->held += (int64_t)elapsed_ns;
    else
        log->polled.unplaced_ns[log->polled.phase] += elapsed_ns;
}

// Ends the state that the thread was last seen in.
static void leave_state(struct sight_collector *collector, struct sight_ruby_thread *thread)
{
    struct sight_thread_log *log = thread->log;
    bool holding = log->polled.phase == SIGHT_PHASE_HOLDING;
    if (log->polled.placed && !holding)
        place_time(collector, thread, log->polled.phase);
    sight_account_spell(collector, thread, activity_of(thread, log->polled.phase), log->polled.until_ns,
                        holding ? (struct sight_place){ 0 } : log->waiting);
}

// The blocks that fell between inspections were short ones, so they go to a wait that no second inspection
// has found. A lock's waiter blocks twice: its waker still has the GVL.
static void place_unseen_blocks(struct sight_ruby_thread *thread, uint64_t since_inspection_ns)
{
    struct sight_thread_log *log = thread->log;
    // Polls on a crowded machine can be so far apart that a long wait is seen only once.
    if (!log->polled.placed || since_inspection_ns > short_wait_ns ||
        activity_of(thread, log->polled.phase) != SIGHT_ACTIVITY_BLOCKED)
        return;
    log->polled.unplaced_blocks += log->polled.unseen_blocks / (thread->mutex ? 2 : 1);
    log->polled.unseen_blocks = 0;
}

static void enter_phase(struct sight_collector *collector, struct sight_ruby_thread *thread,
                        enum sight_phase phase, uint64_t now_ns)
{
    struct sight_thread_log *log = thread->log;
    if (phase == SIGHT_PHASE_HOLDING)
        *sight_holder_of(thread->ractor) = thread;
    if (phase == log->polled.phase)
        return;
    // The change is put halfway between the polls, which is unbiased whatever their rate does.
    collector->gvl.changed_ns = now_ns;
    advance(thread, now_ns - SIGHT_EXCESS(now_ns, log->polled.until_ns) / 2);
    if (!log->polled.parked)
        place_unseen_blocks(thread, SIGHT_EXCESS(now_ns, log->polled.inspected_ns));
    leave_state(collector, thread);
    log->polled.phase = (uint8_t)phase;
    log->polled.placed = log->polled.parked = false;
    log->polled.newly_ready |= phase == SIGHT_PHASE_READY;
    thread->phase = phase;
    thread->releases++;
}

static bool stays_without_gvl(struct sight_ruby_thread *thread, uint64_t cfp)
{
    return sight_peek(sight_ec_of(thread), sight_shared.layout.ec.cfp) == cfp && !sight_is_scheduled(thread);
}

static bool read_place(struct sight_collector *collector, struct sight_ruby_thread *thread,
                       struct sight_place *place)
{
    uintptr_t cfp = sight_peek(sight_ec_of(thread), sight_shared.layout.ec.cfp);
    return sight_names_read_thread(collector->names, thread, stays_without_gvl, cfp, place);
}

// The kernel counts every block, those that no poll saw included.
static void count_blocks(struct sight_thread_log *log, uint64_t blocks, bool same_lock)
{
    uint64_t gained = log->polled.seen_blocks ? SIGHT_EXCESS(blocks + 1, log->polled.seen_blocks) : 1;
    log->polled.seen_blocks = blocks + 1;
    // A waiter wakes once to time the holder's slice. Twice means that it has run, and blocked on the way.
    if (log->polled.phase == SIGHT_PHASE_READY && gained >= 2) {
        log->polled.newly_ready = true;
        log->polled.unplaced_blocks++;
    } else if (log->polled.phase == SIGHT_PHASE_RELEASED && gained == same_lock &&
               log->polled.released_as == SIGHT_ACTIVITY_BLOCKED) {
        // It is in the same wait, or has only woken to look for a deadlock.
        log->polled.parked = true;
    } else if (log->polled.phase == SIGHT_PHASE_RELEASED && gained) {
        log->polled.unplaced_blocks++;
        log->polled.unseen_blocks += gained - 1;
    }
}

// The last `since_ns` of the thread's time belongs to what is found now.
static void move_to(struct sight_collector *collector, struct sight_ruby_thread *thread,
                    struct sight_place place, enum sight_activity released_as, uintptr_t mutex,
                    uint64_t since_ns)
{
    struct sight_thread_log *log = thread->log;
    struct sight_named_stack now = sight_place_ids(collector->names, &place);
    struct sight_named_stack before = sight_place_ids(collector->names, &log->waiting);
    bool same = now.stack == before.stack && now.labels == before.labels &&
                released_as == log->polled.released_as && mutex == thread->mutex;
    if (log->polled.placed && !same) {
        since_ns = SIGHT_MIN(since_ns, log->polled.unplaced_ns[log->polled.phase]);
        log->polled.unplaced_ns[log->polled.phase] -= since_ns;
        log->polled.until_ns -= since_ns;
        leave_state(collector, thread);
        advance(thread, log->polled.until_ns + since_ns);
    }
    log->waiting = place;
    log->polled.released_as = (uint8_t)released_as;
    thread->mutex = mutex;
    log->polled.placed = true;
}

// Returns the effort spent.
static int inspect(struct sight_collector *collector, struct sight_ruby_thread *thread, uint64_t now_ns)
{
    struct sight_thread_log *log = thread->log;
    struct sight_carrier *carrier = thread->carrier;
    uint64_t cpu_ns = carrier ? sight_carrier_cpu_ns(carrier) : 0;
    uint64_t since_ns = SIGHT_EXCESS(now_ns, log->polled.inspected_ns);
    bool was_parked = log->polled.parked;
    bool parked = log->polled.placed && cpu_ns && cpu_ns == log->polled.seen_cpu_ns &&
                  log->polled.released_as != SIGHT_ACTIVITY_NATIVE;
    log->polled.inspected_ns = now_ns;
    log->polled.parked = parked;
    if (log->polled.parked && thread->mutex) {
        sight_causes_find_lock_owner(collector, thread, thread->mutex);
        place_time(collector, thread, log->polled.phase);
    }
    if (log->polled.parked)
        return thread->mutex ? EFFORT_OF_PARKED : 1;

    struct sight_vm_thread seen;
    struct sight_task_status status = { 0 };
    struct sight_place place;
    if (!sight_vm_read_thread(collector->names->vm, thread->address, &seen))
        return 1;

    if (!carrier || !sight_task_status(getpid(), carrier->tid, &status) ||
        !read_place(collector, thread, &place))
        return EFFORT_OF_READING;
    // A thread that has just been woken is runnable too, but it has hardly used the CPU.
    bool busy =
        cpu_ns - log->polled.seen_cpu_ns > since_ns / 8 || status.blocks + 1 == log->polled.seen_blocks;
    bool native = status.runnable && busy && !was_parked;
    if (log->polled.placed && log->polled.phase == SIGHT_PHASE_READY &&
        status.blocks > log->polled.seen_blocks)
        place_time(collector, thread, SIGHT_PHASE_READY);
    bool same_lock = log->polled.placed && thread->mutex && thread->mutex == seen.locking_mutex;
    // A lock's waiter also wakes to look for a deadlock.
    if (!was_parked && status.blocks + 1 > log->polled.seen_blocks + same_lock)
        place_unseen_blocks(thread, since_ns);
    move_to(collector, thread, place, native ? SIGHT_ACTIVITY_NATIVE : SIGHT_ACTIVITY_BLOCKED,
            seen.locking_mutex, since_ns / 2);
    collector->gvl.changed_ns = now_ns;
    count_blocks(log, status.blocks, same_lock);
    log->polled.seen_cpu_ns = cpu_ns;
    thread->releases++;
    if (thread->mutex)
        sight_causes_find_lock_owner(collector, thread, thread->mutex);
    return EFFORT_OF_READING;
}

static void inspect_in_turn(struct sight_collector *collector, uint64_t now_ns, bool parked, int effort)
{
    uint32_t count = sight_shared.threads_used;
    for (uint32_t i = 0; i < count && effort > 0; i++) {
        struct sight_ruby_thread *thread = &sight_shared.threads[collector->gvl.turns[parked]++ % count];
        if (thread->use == SIGHT_SLOT_LIVE && thread->phase < SIGHT_PHASE_HOLDING && thread->log &&
            thread->log->polled.parked == parked && thread->log->polled.inspected_ns != now_ns)
            effort -= inspect(collector, thread, now_ns);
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
    uint64_t polled_ns = thread->log->polled.until_ns;
    uint64_t ended_ns =
        thread->returned_ns ? thread->returned_ns : polled_ns + SIGHT_EXCESS(now_ns, polled_ns) / 2;
    ended_ns = SIGHT_MAX(ended_ns, polled_ns);
    advance(thread, ended_ns);
    sight_thread_end(thread, ended_ns);
    return true;
}

// As sight_has_left_ruby, for a thread that runs on, and whose fiber may be freed meanwhile.
static bool has_left_ruby(const struct sight_ruby_thread *thread)
{
    const struct sight_layout *layout = &sight_shared.layout;
    uintptr_t ec = sight_ec_of(thread);
    uintptr_t end =
        sight_peek(ec, layout->ec.vm_stack) + sight_peek(ec, layout->ec.vm_stack_size) * sizeof(VALUE);
    return ec && end - sight_peek(ec, layout->ec.cfp) <= (uintptr_t)layout->frame.size;
}

static uint64_t poll_states(struct sight_collector *collector, uint64_t now_ns)
{
    collector->gvl.ractor = 0;
    SIGHT_EACH_THREAD (thread) {
        if (thread->object == sight_shared.main_thread)
            sight_shared.exiting = thread->phase == SIGHT_PHASE_ENDED || has_left_ruby(thread);
        if (thread->phase == SIGHT_PHASE_ENDED || !thread->object || !sight_thread_log_of(thread) ||
            has_ended(thread, now_ns))
            continue;
        // Nobody else is to read its place.
        thread->log->waiting_since_ns = thread->released_ns;
        enter_phase(collector, thread, phase_of(collector, thread), now_ns);
        advance(thread, now_ns);
        if ((thread->phase == SIGHT_PHASE_HOLDING || thread->log->stall.seen_ns) &&
            sight_stalls_check(collector, thread, now_ns))
            collector->gvl.changed_ns = now_ns;
    }
    inspect_in_turn(collector, now_ns, false, EFFORT);
    inspect_in_turn(collector, now_ns, true, EFFORT_OF_PARKED);
    bool quiet = now_ns > collector->gvl.changed_ns + quiet_after_ns &&
                 !(sight_shared.features & SIGHT_FEATURE_TIMELINE);
    return SIGHT_SECOND /
           SIGHT_MIN(SIGHT_MAX(collector->rate_hz, 1U), quiet ? (unsigned)QUIET_RATE_MAX : RATE_MAX);
}

// A flush can come between a thread's return and the poll that ends it.
static uint64_t alive_until(const struct sight_ruby_thread *thread, uint64_t now_ns)
{
    uint64_t returned_ns = thread->returned_ns;
    return returned_ns && thread->phase != SIGHT_PHASE_ENDED ? SIGHT_MIN(now_ns, returned_ns) : now_ns;
}

static void settle(struct sight_collector *collector, struct sight_ruby_thread *thread, uint64_t now_ns,
                   bool boundary)
{
    struct sight_thread_log *log = thread->log;
    now_ns = alive_until(thread, now_ns);
    advance(thread, now_ns);
    if (boundary && !log->polled.placed && thread->phase < SIGHT_PHASE_HOLDING)
        inspect(collector, thread, now_ns);
    leave_state(collector, thread);
    for (int phase = 0; boundary && phase < SIGHT_PHASE_HOLDING; phase++)
        place_time(collector, thread, phase);
    struct sight_event unseen =
        sight_time_event(collector, SIGHT_ACTIVITY_BLOCKED, now_ns, 0, (struct sight_place){ 0 });
    unseen.count = boundary ? (uint32_t)log->polled.unseen_blocks : 0;
    log->polled.unseen_blocks -= unseen.count;
    if (unseen.count)
        sight_sessions_write(collector, thread, &unseen, 0, 0);
}

// The end is only told of when the thread's block returns; the poller finds the others.
static void on_thread_event(rb_event_flag_t event, VALUE data, VALUE object, ID method, VALUE klass)
{
    (void)data, (void)method, (void)klass;
    if (!sight_shared.running)
        return;
    struct sight_ruby_thread *thread = sight_thread_find(object);
    if (event == RUBY_EVENT_THREAD_END) {
        if (thread) {
            sight_thread_leave_carrier(thread);
            thread->returned_ns = sight_now_ns();
        }
        return;
    }
    struct sight_carrier *carrier = sight_carrier_own();
    if (!thread && (thread = sight_thread_add(object, sight_now_ns())))
        thread->phase = SIGHT_PHASE_HOLDING;
    if (!thread || !carrier)
        return;
    // Native threads are reused, and the poller may not have seen the last one end.
    if (carrier->thread && carrier->thread != thread)
        sight_thread_leave_carrier(carrier->thread);
    sight_carrier_bind(carrier, thread);
}

static void start(void)
{
    // For good: each change of such a hook throws away all JIT code.
    static bool added;
    if (!added)
        rb_add_event_hook(on_thread_event, RUBY_EVENT_THREAD_BEGIN | RUBY_EVENT_THREAD_END, Qnil);
    added = true;
}

static void stop(void)
{
}

static void join(struct sight_ruby_thread *thread, enum sight_phase phase, uint64_t now_ns)
{
    (void)now_ns;
    if (phase != SIGHT_PHASE_HOLDING)
        return;
    thread->phase = phase;
    *sight_holder_of(thread->ractor) = thread;
}

// Without a layout either, nothing tells one state from another.
static uint64_t end_returned_threads(struct sight_collector *collector, uint64_t now_ns)
{
    (void)collector, (void)now_ns;
    SIGHT_EACH_THREAD (thread) {
        if (thread->returned_ns && thread->phase != SIGHT_PHASE_ENDED)
            sight_thread_end(thread, thread->returned_ns);
    }
    return 0;
}

static void settle_unknown(struct sight_collector *collector, struct sight_ruby_thread *thread,
                           uint64_t now_ns, bool boundary)
{
    (void)boundary;
    uint64_t *until_ns = &thread->log->polled.until_ns;
    struct sight_event event = { .kind = SIGHT_EVENT_TIME,
                                 .time_ns = *until_ns,
                                 .duration_ns = SIGHT_EXCESS(alive_until(thread, now_ns), *until_ns) };
    *until_ns += event.duration_ns;
    sight_sessions_write(collector, thread, &event, 0, 0);
}

const struct sight_state_source *sight_state_source_for(bool knows_layout)
{
    static const char note[] = "Ruby 3.1 has no GVL hooks, so states are polled: wall time, GVL waits and "
                               "counts of waits are coarser than on 3.2 and later.";
    static const struct sight_state_source polled = { note,        start,       stop,  join,
                                                      poll_states, poll_states, settle };
    static const struct sight_state_source unknown = {
        note, start, stop, join, end_returned_threads, end_returned_threads, settle_unknown
    };
    return knows_layout ? &polled : &unknown;
}

#endif
