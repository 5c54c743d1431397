// Polls for what no hook or CPU timer sees: C code that blocks while it holds the GVL, and who owns a lock
// while others wait for it. Polls are rare until they find either, or until the watchdog says that
// the samples of a thread with the GVL have stopped coming.
#pragma once

#include "collector/collector.h"

// Returns how soon it wants the next poll, or 0 when it is in no hurry.
uint64_t sight_stalls_poll(struct sight_collector *collector, uint64_t now_ns);
// Looks at a thread that holds the GVL, or was last seen stalled. True when it is stalled.
bool sight_stalls_check(struct sight_collector *collector, struct sight_ruby_thread *thread, uint64_t now_ns);
