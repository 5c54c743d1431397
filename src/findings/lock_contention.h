// Threads spend much of their busy time waiting for a Mutex, a Monitor or a pool.
#pragma once

#include "analysis/phrases.h"
#include "findings/findings.h"

struct sight_lock_contention {
    struct sight_crowd crowd;
    sight_id waiter;              // a stack
    sight_id owner, owner_thread; // the stack is 0 when no owner is known, or none stands out
    double owner_share;
    bool pool;
    bool inferred;  // the owner is, and its share is of the holding and not of the waiting
    double in_use;  // of a pool: how many threads had one of its things, on average; 0 when unknown
    double wanting; // and how many had or awaited one
};

sight_rule sight_find_lock_contention;
