// Keeps a spool within its size from inside a process that records: has `rbsight roll-up` sum the old
// periods, in a process of its own, and removes the oldest only if that is not enough. Context: any thread.
#pragma once

#include <stddef.h>
#include <stdint.h>

// Finds the executable. Call it early, as sight_helper_find_executable asks.
void sight_upkeep_prepare(void);
// If the spool is full enough, has a thread of its own roll it up and then trim it to `kept_bytes`, and trims
// it only to `max_bytes` meanwhile. Returns how many recordings went unsent, with those of earlier calls'
// threads.
size_t sight_upkeep_make_room(const char *directory, uint64_t max_bytes, uint64_t kept_bytes);
