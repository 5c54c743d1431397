// Where threads and fibers wait for I/O or sleep, and the signs of how much work each thread did.
#pragma once

#include "analysis/view.h"

// The I/O waits, or the sleeps, of one thread at one stack.
struct sight_spot {
    sight_id thread, stack;
    uint64_t ns, count;
    bool asleep, suspended; // the second for a fiber's
};

struct sight_units {
    uint64_t requests, single_waits, io_waits;
    uint64_t idle_waits;        // sleeps outside loops, and fibers' waits for work
    uint64_t thread_idle_waits; // the rest
    uint64_t fiber_io_ns;
    bool has_fibers;
};

struct sight_wait_spots {
    SIGHT_ARRAY(struct sight_spot) spots; // by stack, then thread
    struct sight_units *units;            // by thread
};

// Leaves `single_waits`, and the sleeps among `idle_waits`, to whoever knows the loops. False when out of
// memory; deinit is due either way.
bool sight_wait_spots_init(struct sight_wait_spots *waits, const struct sight_view *view);
void sight_wait_spots_deinit(struct sight_wait_spots *waits);
