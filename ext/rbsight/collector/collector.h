// A native thread, unknown to Ruby, that drains the ring, names frames and writes the recordings. It never
// needs the GVL, so the program does not pay for that work, and a hung process is still recorded.
#pragma once

#include "binding/options.h"

// The lock on all that the collector owns. A Ruby thread may take it while holding the GVL, but must not
// allocate or call Ruby until it unlocks.
void sight_collector_lock(void);
void sight_collector_unlock(void);
// False when the lock could not be had within five seconds.
bool sight_collector_try_lock(void);

// Context: gvl, without the lock.
bool sight_collector_start(struct sight_error *err);
void sight_collector_stop(void);
// In a forked child, where the thread does not exist.
void sight_collector_forked(void);

// The rest: under the lock.

// Sets timers and polls for the sessions' merged options; a rate of 0 stops them.
void sight_collector_configure(const struct sight_options *options);
// Hands all that has happened until `now_ns` to the sessions. At a `boundary`, nothing is held back.
void sight_collector_settle(uint64_t now_ns, bool boundary);
// Bounds the catalog and the pins. Due right after every session has been flushed.
void sight_collector_limit_memory(uint64_t now_ns);
// Puts the next flush off, so that what has just been written is the last of a process that is about to end.
void sight_collector_delay_flush(uint64_t now_ns);
// The CPU time of the collector and the signal handler, in this process so far.
uint64_t sight_collector_overhead_ns(void);
