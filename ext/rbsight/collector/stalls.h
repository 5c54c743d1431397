// Polls for what no hook or CPU timer sees: C code that blocks while it holds the GVL, and who owns a lock
// while others wait for it. Polls are rare until they find either. Under the collector's lock.
#pragma once

#include "capture/shared.h"

void sight_watch_start(uint64_t now_ns);
// Returns how soon it wants the next poll, or 0 when it is in no hurry.
uint64_t sight_watch_poll(uint64_t now_ns, unsigned rate_hz);
// A sample has found a stall behind it. True when no frequent polls can have seen it, and they now begin.
bool sight_watch_suspect_stalls(uint64_t now_ns);
// Looks at a thread that holds the GVL, `elapsed_ns` after the last poll. True when it is stalled.
bool sight_watch_holder(struct sight_ruby_thread *thread, uint64_t now_ns, uint64_t elapsed_ns);
