// The one table that says what a blocked thread waits for, by the name of a frame.
#pragma once

#include "analysis/vocabulary.h"

enum sight_wait_scope {
    SIGHT_WAIT_ALWAYS,     // as the innermost Ruby or C method
    SIGHT_WAIT_EVENT_LOOP, // the same, but idle when no application method is on the stack
    SIGHT_WAIT_SERVER,     // a server's loop: whatever it blocks in short of the application is idleness
    SIGHT_WAIT_SCHEDULER,  // the same for a fiber scheduler's loop, where a thread stands in for its waiting
                           // fibers
};

struct sight_wait {
    const char *name;
    enum sight_state state;
    enum sight_reason reason;
    enum sight_wait_scope scope;
};

// Row 0 is for every other call.
extern const struct sight_wait sight_waits[];

static inline bool sight_wait_is_loop(const struct sight_wait *wait)
{
    return wait->scope == SIGHT_WAIT_SERVER || wait->scope == SIGHT_WAIT_SCHEDULER;
}

uint8_t sight_wait_find(const char *name);
