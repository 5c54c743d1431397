// Turns sampled objects into ALLOCATION and HEAP events. Under the collector's lock.
#pragma once

#include "capture/capture.h"

// `vm` names classes, and may be NULL. Forgets what has not been written.
void sight_memory_events_reset(struct sight_vm *vm);
void sight_memory_collect(const struct sight_capture *capture, struct sight_named_stack named);
// Adds up the samples that are ready, which makes room for more.
void sight_memory_gather(void);
void sight_memory_write_allocations(void);
// At a `boundary` it counts all objects that no GC has freed. Otherwise it leaves out those that no GC has
// seen yet, unless their site's objects tend to survive, so that garbage does not look like growth.
void sight_memory_write_census(uint64_t now_ns, bool boundary);
void sight_memory_carry(void);
