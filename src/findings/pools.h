// A ConditionVariable has no owner, and some samplers cannot read a Mutex's. This infers one from what the
// other threads were doing inside the methods that the waiters stand in.
#pragma once

#include "findings/blame.h"

struct sight_pool {
    bool is_resource;           // threads wait for a turn, and not for work or a result
    struct sight_charge holder; // its stack is 0 when there is no telling
    uint64_t held_ns;           // by all holders
};

// `waiter` is a stack at which threads waited `count` times, `wait_ns` in all. `sole_waiter` is their thread
// if there was just one, which cannot have held what it waited for; else 0. False when out of memory.
bool sight_infer_pool(struct sight_pool *pool, const struct sight_view *view, sight_id waiter,
                      sight_id sole_waiter, uint64_t wait_ns, uint64_t count);
