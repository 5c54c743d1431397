#include "collector/causes.h"

#include "collector/sessions.h"

enum {
    // Waits are written at least once a second, so this need not reach much further back.
    HISTORY = 4096,
    // Evenly spaced picks are unbiased, and keep a long wait from costing an event for every sample.
    CAUSES_PER_WAIT = 8,
};

struct sighting {
    uint64_t time_ns;
    uintptr_t ractor;
    struct sight_cause cause;
};

static struct sighting history[HISTORY];
static uint64_t sightings;

void sight_blame_note_holder(struct sight_ruby_thread *thread, uint64_t time_ns, sight_id stack)
{
    history[sightings++ % HISTORY] =
        (struct sighting){ time_ns, thread->ractor, { thread->serial, thread, stack } };
    thread->log->places[SIGHT_PLACE_CAUSE].stack = stack;
}

void sight_blame_forget(void)
{
    sightings = 0;
}

void sight_blame_carry(void)
{
    for (size_t i = 0; i < SIGHT_MIN(sightings, (uint64_t)HISTORY); i++) {
        struct sight_named_stack named = { .stack = history[i].cause.stack };
        sight_stacks_carry(&named);
        history[i].cause.stack = named.stack;
    }
}

static void write_with_cause(struct sight_ruby_thread *thread, struct sight_event *event,
                             struct sight_cause cause)
{
    event->cause_thread = cause.serial;
    event->cause_stack = cause.stack;
    if (cause.serial && cause.thread->serial == cause.serial && cause.thread->log)
        sight_sessions_introduce(thread, cause.thread, &cause.thread->log->info);
    sight_sessions_write(thread, event, 0, 0);
}

static size_t find_holders(const struct sight_ruby_thread *waiter, uint64_t from_ns, uint64_t until_ns,
                           uint16_t *found)
{
    size_t count = 0;
    for (uint64_t i = sightings; i > 0 && sightings - i < HISTORY; i--) {
        const struct sighting *sighting = &history[(i - 1) % HISTORY];
        if (sighting->time_ns < from_ns)
            break;
        if (sighting->time_ns <= until_ns && sighting->ractor == waiter->ractor &&
            sighting->cause.serial != waiter->serial)
            found[count++] = (uint16_t)((i - 1) % HISTORY);
    }
    return count;
}

void sight_blame_gvl_wait(struct sight_ruby_thread *thread, struct sight_event event, uint64_t from_ns,
                          uint64_t until_ns, struct sight_ruby_thread *holder)
{
    static uint16_t found[HISTORY]; // the latest first
    static uint64_t random;
    size_t count = find_holders(thread, from_ns, until_ns, found);
    if (!count) {
        struct sight_cause cause = { 0 };
        if (holder && holder != thread && holder->use == SIGHT_SLOT_LIVE &&
            holder->ractor == thread->ractor && holder->started_ns <= until_ns && sight_thread_log_of(holder))
            cause =
                (struct sight_cause){ holder->serial, holder, holder->log->places[SIGHT_PLACE_CAUSE].stack };
        write_with_cause(thread, &event, cause);
        return;
    }

    size_t picks = SIGHT_MIN(count, (size_t)CAUSES_PER_WAIT);
    size_t offset = sight_jitter(&random, count) - count / 2;
    uint64_t start_ns = event.time_ns;
    uint64_t total_ns = event.duration_ns;
    for (size_t pick = 0; pick < picks; pick++) {
        struct sight_cause cause = history[found[count - 1 - (pick * count + offset) / picks]].cause;
        if (pick + 1 < picks) {
            struct sight_cause next = history[found[count - 1 - ((pick + 1) * count + offset) / picks]].cause;
            if (next.serial == cause.serial && next.stack == cause.stack)
                continue;
        }
        event.duration_ns = start_ns + total_ns * (pick + 1) / picks - event.time_ns;
        write_with_cause(thread, &event, cause);
        event.time_ns += event.duration_ns;
        event.count = 0;
    }
}

static bool still_in_wait(struct sight_ruby_thread *thread, uint64_t released_ns)
{
    return thread->phase < SIGHT_PHASE_HOLDING && thread->open_ns && thread->released_ns == released_ns;
}

bool sight_waiting_stack(struct sight_ruby_thread *thread, struct sight_named_stack *named)
{
    struct sight_thread_log *log = thread->log;
    uint64_t released_ns = thread->released_ns;
    // Ruby 3.1's poller keeps the place up to date itself.
    if (log->waiting_for != released_ns && SIGHT_HAS_GVL_HOOKS) {
        if (!sight_stacks_read(thread, still_in_wait, released_ns, &log->places[SIGHT_PLACE_WAITING]))
            return false;
        log->waiting_for = released_ns;
    }
    *named = log->places[SIGHT_PLACE_WAITING];
    return true;
}

void sight_blame_watch_lock(struct sight_ruby_thread *thread, uintptr_t mutex)
{
    sight_addr address = sight_vm_mutex_owner(sight_stacks_vm(), mutex);
    SIGHT_EACH_THREAD (owner) {
        if (!address || owner->address != address || owner == thread || !sight_thread_log_of(owner))
            continue;
        struct sight_named_stack named = owner->log->places[SIGHT_PLACE_CAUSE];
        if (owner->phase != SIGHT_PHASE_HOLDING && !sight_waiting_stack(owner, &named))
            return;
        // An owner that is still in its own wait for this lock has only just been handed it.
        if (owner->phase != SIGHT_PHASE_HOLDING && owner->mutex == mutex)
            return;
        thread->log->owned_mutex = mutex;
        thread->log->lock_owner = (struct sight_cause){ .serial = owner->serial, .thread = owner };
        thread->log->places[SIGHT_PLACE_LOCK_OWNER] = named;
        return;
    }
}

void sight_blame_block(struct sight_ruby_thread *thread, struct sight_event event, uintptr_t mutex)
{
    struct sight_cause cause = { 0 };
    if (mutex)
        event.lock = (uint32_t)sight_hash(&mutex, sizeof mutex) | 1;
    if (mutex && mutex == thread->log->owned_mutex) {
        cause = thread->log->lock_owner;
        cause.stack = thread->log->places[SIGHT_PLACE_LOCK_OWNER].stack;
    }
    write_with_cause(thread, &event, cause);
}
