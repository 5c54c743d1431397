// Which threads there are: those that were running before the sampler, those that no hook announces, and
// those that have ended. Under the collector's lock.
#pragma once

#include "capture/shared.h"

// With the GVL too. Adds the threads that exist now; `current` holds the GVL.
void sight_roster_start(VALUE current, uint64_t now_ns);
// Forgets all threads. In a forked child they are the parent's.
void sight_roster_clear(bool forked);
// Finds the threads that Ruby 3.1 and 3.2 start in other Ractors.
void sight_roster_update(uint64_t now_ns);
// Writes the last of the threads that have ended, and lets them go.
void sight_roster_retire(bool boundary);
void sight_roster_settle(uint64_t now_ns, bool boundary);
