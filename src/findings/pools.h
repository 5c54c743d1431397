// A ConditionVariable or a Queue has no owner, and some samplers cannot read a Mutex's. This infers one from
// what the other threads were doing inside the methods that the waiters stand in.
#pragma once

#include "findings/blame.h"
#include "findings/tallies.h"

struct sight_waiters {
    sight_id stack, thread; // an example
    const bool *threads;    // by id: which have waited
    size_t thread_count;
    uint64_t ns, count;
};

struct sight_pool {
    bool is_resource;           // threads wait for a turn, and not for work or a result
    struct sight_charge holder; // its stack is 0 when there is no telling
    uint64_t held_ns;           // by all holders
};

// False when out of memory.
bool sight_infer_pool(struct sight_pool *pool, const struct sight_tallies *tallies,
                      const struct sight_waiters *waiters);
