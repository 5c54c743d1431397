// Threads that wait in a circle, each for a lock that the next one holds.
#pragma once

#include "findings/findings.h"

// The first of the circle's threads, which the finding counts.
struct sight_deadlock {
    struct sight_deadlock_member {
        sight_id thread, stack;
        sight_id holder; // of the lock that it waits for
    } members[6];
};

sight_rule sight_find_deadlock;
// Whether a deadlock among the findings has a thread that waits in that method.
bool sight_is_deadlocked(const struct sight_view *view, const struct sight_findings *findings,
                         sight_id method);
