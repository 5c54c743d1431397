// A client that waits for its reply and a server that waits for its next request have stacks of one shape.
// What tells them apart is whether the thread writes before it reads, or after.
#pragma once

#include "findings/tallies.h"

enum sight_turn {
    SIGHT_TURN_UNKNOWN,
    SIGHT_TURN_ASKS,
    SIGHT_TURN_SERVES,
};

// For a wait for I/O by `thread` at `stack`.
enum sight_turn sight_turn_of(const struct sight_tallies *tallies, sight_id thread, sight_id stack);
// Whether its process accepts connections. The main thread is taken for a client, unless it accepts too.
bool sight_may_serve(const struct sight_tallies *tallies, sight_id thread);
