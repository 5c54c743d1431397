// What the methods of Ruby and of well-known gems do. The application's own names tell nothing.
#pragma once

#include "analysis/view.h"

enum sight_role {
    SIGHT_DOES_ITERATE = 1 << 0,
    SIGHT_DOES_COUNT = 1 << 1,   // iterates over numbers, and no collection
    SIGHT_DOES_BATCH = 1 << 2,   // iterates over many items at a time
    SIGHT_DOES_SEARCH = 1 << 3,  // goes through a collection for one item
    SIGHT_DOES_SCAN = 1 << 4,    // goes through all of it, which is often the job itself
    SIGHT_DOES_COPY = 1 << 5,    // or shifts all of it
    SIGHT_DOES_COMPARE = 1 << 6, // or reads a field: all that a search's block needs
    SIGHT_DOES_MATCH = 1 << 7,
    SIGHT_DOES_BUILD_REGEXP = 1 << 8,
    SIGHT_DOES_DEFINE = 1 << 9, // changes a class or a constant
    SIGHT_DOES_BACKTRACE = 1 << 10,
    SIGHT_DOES_REQUIRE = 1 << 11,
    SIGHT_DOES_WRITE = 1 << 12,
    SIGHT_DOES_CONNECT = 1 << 13,
    SIGHT_DOES_ACCEPT = 1 << 14,
    SIGHT_DOES_SPAWN = 1 << 15,
    SIGHT_DOES_REAP = 1 << 16,
    SIGHT_DOES_CALL_OUT = 1 << 17,  // a client of some service
    SIGHT_DOES_SUBSCRIBE = 1 << 18, // waits for a service to have news
    SIGHT_DOES_LEND = 1 << 19,      // a pool
    SIGHT_DOES_HAND_OVER = 1 << 20, // an executor or a future
};

// A set of enum sight_role.
uint32_t sight_roles_of(const struct sight_view *view, sight_id function);
// The same for all functions, by id. The caller frees it. NULL when out of memory.
uint32_t *sight_find_roles(const struct sight_view *view);
