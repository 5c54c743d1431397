#include "collector/causes.h"

#include "collector/off_cpu.h"
#include "collector/sessions.h"
#include "collector/thread_log.h"

enum {
    CAUSES_PER_WAIT = 8
};

void sight_causes_note_holder(struct sight_collector *collector, struct sight_ruby_thread *thread,
                              uint64_t time_ns, struct sight_place place)
{
    struct sight_holder_history *history = &collector->holders;
    place.kept_labels = 0;
    history->sightings[history->count++ % SIGHT_SIGHTINGS_MAX] =
        (struct sight_holder_sighting){ time_ns, thread->ractor, thread->serial, place };
    thread->log->as_cause = place;
}

static void find_holders(struct sight_collector *collector, const struct sight_ruby_thread *waiter,
                         uint64_t from_ns, uint64_t until_ns, struct sight_wait_shares *shares)
{
    struct sight_holder_history *history = &collector->holders;
    struct sight_gvl_holder *earliest = history->found + SIGHT_SIGHTINGS_MAX;
    for (uint64_t i = history->count; i > 0 && history->count - i < SIGHT_SIGHTINGS_MAX; i--) {
        struct sight_holder_sighting *seen = &history->sightings[(i - 1) % SIGHT_SIGHTINGS_MAX];
        if (seen->time_ns < from_ns)
            break;
        if (seen->time_ns <= until_ns && seen->ractor == waiter->ractor && seen->serial != waiter->serial)
            *--earliest = (struct sight_gvl_holder){ seen->time_ns, seen->serial,
                                                     sight_place_ids(collector->names, &seen->place).stack };
    }
    shares->holders = earliest;
    shares->holder_count = (size_t)(history->found + SIGHT_SIGHTINGS_MAX - earliest);
}

void sight_write_gvl_wait(struct sight_collector *collector, struct sight_ruby_thread *thread,
                          struct sight_event event, uint64_t from_ns, uint64_t until_ns,
                          struct sight_ruby_thread *holder)
{
    // Nobody holds the GVL up while the process is stopped.
    uint64_t paused_ns = SIGHT_MIN(event.duration_ns, sight_paused_ns(collector, from_ns, until_ns));
    sight_write_time(collector, thread, SIGHT_ACTIVITY_UNKNOWN, until_ns, paused_ns,
                     sight_place_of(collector->names, event.stack, event.labels));
    event.duration_ns -= paused_ns;
    struct sight_wait_shares shares = { .wait = event,
                                        .picks_max = CAUSES_PER_WAIT,
                                        .random = sight_jitter(&collector->random, UINT32_MAX) };
    find_holders(collector, thread, from_ns, until_ns, &shares);
    if (!shares.holder_count && holder && holder != thread && holder->use == SIGHT_SLOT_LIVE &&
        holder->ractor == thread->ractor && holder->started_ns <= until_ns && sight_thread_log_of(holder)) {
        shares.wait.cause_thread = holder->serial;
        shares.wait.cause_stack = sight_place_ids(collector->names, &holder->log->as_cause).stack;
    }
    while (sight_wait_shares_next(&shares, &event))
        sight_sessions_write(collector, thread, &event, 0, 0);
}

static bool still_in_wait(struct sight_ruby_thread *thread, uint64_t released_ns)
{
    return thread->phase < SIGHT_PHASE_HOLDING && thread->open_ns && thread->released_ns == released_ns;
}

struct sight_place *sight_waiting_place(struct sight_collector *collector, struct sight_ruby_thread *thread)
{
    struct sight_thread_log *log = thread->log;
    uint64_t released_ns = thread->released_ns;
    if (log->waiting_since_ns != released_ns &&
        !sight_names_read_thread(collector->names, thread, still_in_wait, released_ns, &log->waiting))
        return NULL;
    log->waiting_since_ns = released_ns;
    return &log->waiting;
}

void sight_causes_find_lock_owner(struct sight_collector *collector, struct sight_ruby_thread *thread,
                                  uintptr_t mutex)
{
    sight_addr address = sight_vm_mutex_owner(collector->names->vm, mutex);
    SIGHT_EACH_THREAD (owner) {
        if (!address || owner->address != address || owner == thread || !sight_thread_log_of(owner))
            continue;
        bool holding = owner->phase == SIGHT_PHASE_HOLDING;
        const struct sight_place *place =
            holding ? &owner->log->as_cause : sight_waiting_place(collector, owner);
        // An owner that is still in its own wait for this lock has only just been handed it.
        if (place && (holding || owner->mutex != mutex))
            thread->log->lock_owner = (struct sight_lock_owner){ mutex, owner->serial, *place };
        return;
    }
}

void sight_write_block(struct sight_collector *collector, struct sight_ruby_thread *thread,
                       struct sight_event event, uintptr_t mutex)
{
    struct sight_lock_owner *owner = &thread->log->lock_owner;
    if (mutex)
        event.lock = (uint32_t)sight_hash(&mutex, sizeof mutex) | 1;
    if (mutex && mutex == owner->mutex) {
        event.cause_thread = owner->serial;
        event.cause_stack = sight_place_ids(collector->names, &owner->place).stack;
    }
    sight_sessions_write(collector, thread, &event, 0, 0);
}
