// Looks at a target, again and again: what each Ruby thread is doing, where, and for whom it waits.
// A thread that has not run since the last look is not read again.
#pragma once

#include "attach/poll/stack_reader.h"
#include "attach/threads.h"
#include "os/task_monitor.h"
#include "profile/event.h"

struct sight_observed {
    struct sight_known_thread known;
    enum sight_activity activity;
    sight_id stack, labels;             // the stack is 0 when it could not be read, or has no frames
    const struct sight_observed *cause; // the GVL's holder when READY, the lock's owner when BLOCKED
    sight_addr lock;                    // the Mutex that it waits for
    struct sight_monitored_task *task;  // NULL in a core, and while it is parked under M:N
    uint64_t blocks;                    // its task's voluntary switches as last read; 0 when unknown
    bool unreadable;                    // its stack could not be read this time
    bool torn;                          // its stack lacks frames at the leaf
    bool partial;                       // it changed under the read, or has frames that could not be named

    uint32_t sought_tid;
    bool awake;
    bool stale, copied;           // its stack is to be read, and is to be named
    uint32_t holds_in, queued_in; // the last look in which it had the GVL, and was in the queue for it
    struct sight_stack_copy copy;

    // The signs by which identity.c knows it.
    uint64_t first_seen_ns, name_due_ns;
    sight_addr name_string, block; // as when its name was read, and when it was first seen
    uint32_t listed_in;            // the last list that had it
    bool begun;                    // it was seen with frames
};

struct sight_observer_ractor {
    sight_addr address;
    const struct sight_observed *holder;
};

struct sight_observer {
    struct sight_target *target;
    struct sight_thread_table table;   // of sight_observed
    struct sight_task_monitor monitor; // unused for a core
    struct sight_stack_reader reader;
    SIGHT_ARRAY(struct sight_observer_ractor) ractors;
    struct sight_vm_gvl gvl;
    // The threads that the last look dealt with. All others are blocked just as they were.
    SIGHT_ARRAY(struct sight_observed *) awake;
    SIGHT_ARRAY(struct sight_observed *) parked;
    uint64_t updated_ns; // when all threads were last read; 0 when that is due
    uint64_t listed_ns, name_due_ns;
    uint64_t gc_counts[3]; // at the last looks, the latest first
    uint32_t look, list;   // these count them
};

// `thread_size` is that of a struct that begins with a sight_observed. Deinit is due either way.
bool sight_observer_init(struct sight_observer *observer, struct sight_target *target,
                         struct sight_catalog *catalog, size_t thread_size,
                         struct sight_stack_options options, struct sight_error *err);
void sight_observer_deinit(struct sight_observer *observer);
// Fails with SIGHT_INVALID when the VM cannot be read just now, and the threads then keep their last state.
bool sight_observer_look(struct sight_observer *observer, uint64_t now_ns, struct sight_error *err);
// Makes the next look deal with every thread.
void sight_observer_wake_all(struct sight_observer *observer);
// The same, and it reads every stack again, as it must when the catalog has changed.
void sight_observer_forget(struct sight_observer *observer);

static inline struct sight_observed *sight_observed(struct sight_known_thread *thread)
{
    return (struct sight_observed *)thread;
}

static inline bool sight_activity_runs(enum sight_activity activity)
{
    return activity == SIGHT_ACTIVITY_HOLDING || activity == SIGHT_ACTIVITY_GC ||
           activity == SIGHT_ACTIVITY_NATIVE;
}

// A TIME event, with no amounts yet, for the thread as it stands. Threads are given by their serials.
struct sight_event sight_observed_event(const struct sight_observed *thread);
