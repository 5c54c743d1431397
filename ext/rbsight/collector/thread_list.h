// Which threads there are: those that were running before the sampler, those that no hook announces, and
// those that have ended.
#pragma once

#include "collector/collector.h"

// With the GVL, before the collector's thread starts. Adds the threads that exist now; `current` holds the
// GVL.
void sight_thread_list_start(struct sight_collector *collector, VALUE current, uint64_t now_ns);
// Finds the threads that Ruby 3.1 and 3.2 start in other Ractors.
void sight_thread_list_update(struct sight_collector *collector, uint64_t now_ns);
// Writes the last of the threads that have ended, and lets them go.
void sight_thread_list_retire(struct sight_collector *collector, bool boundary);
void sight_thread_list_settle(struct sight_collector *collector, uint64_t now_ns, bool boundary);
