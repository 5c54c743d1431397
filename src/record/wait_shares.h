// Shares a wait for the GVL among the threads that were seen holding it meanwhile. Context: any thread.
//
//     struct sight_wait_shares shares = { .wait = event, .holders = holders, .holder_count = count };
//     for (struct sight_event share; sight_wait_shares_next(&shares, &share);)
//         write(&share);
#pragma once

#include "profile/event.h"

// A sample that found `thread` holding the GVL at `stack`.
struct sight_gvl_holder {
    uint64_t time_ns;
    sight_id thread, stack;
};

struct sight_wait_shares {
    struct sight_event wait;
    const struct sight_gvl_holder *holders; // the earliest first
    size_t holder_count;
    // With more holders than this, evenly spaced ones stand for the rest, so that a long wait does not cost
    // an event for every sample. They are unbiased if `random` is. 0 for no limit.
    size_t picks_max;
    uint64_t random;
    size_t picked; // starts at 0
};

// The shares follow each other in time and add up to the wait. The first has its count and its samples.
// Without holders, the one share is the wait as it is. False after the last.
bool sight_wait_shares_next(struct sight_wait_shares *shares, struct sight_event *share);
