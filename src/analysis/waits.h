// The one table that says what a blocked thread waits for, by the name of a frame.
#pragma once

#include "analysis/vocabulary.h"

enum sight_wait_scope {
    SIGHT_WAIT_ALWAYS,     // as the innermost Ruby or C method
    SIGHT_WAIT_EVENT_LOOP, // the same, but idle when no application method is on the stack
    SIGHT_WAIT_SERVER,     // a server's loop: whatever it blocks in short of the application is idleness
};

struct sight_wait {
    const char *name;
    enum sight_state state;
    enum sight_reason reason;
    enum sight_wait_scope scope;
};

// Row 0 is for every other call.
extern const struct sight_wait sight_waits[];

uint8_t sight_wait_find(const char *name);
