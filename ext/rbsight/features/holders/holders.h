// When a session with --heap has the heap walked: as it ends, when the program asks, and when the live
// objects have grown. Context: gvl.
#pragma once

#include "features/holders/walk.h"

// Without the collector's lock. These start walks, which deliver themselves. The first gives their number.
size_t sight_holders_walk_now(void);
void sight_holders_walk_at_exit(void);

// With the lock, once the sessions have had their last flush, at `now_ns`: waits for the walks, and delivers
// them.
void sight_holders_conclude(uint64_t now_ns);
// With the lock, for a session that stops at `now_ns`. It may start a walk, for the caller to deliver.
void sight_holders_walk_at_stop(const struct sight_session *session, uint64_t now_ns,
                                struct sight_walk *walk);
// Without the lock, once that walk has ended. True if it has been started again.
bool sight_holders_repeat_at_stop(const struct sight_session *session, struct sight_walk *walk);

// Under the collector's lock. Whether a fork of ours may now be sharing the program's pages.
bool sight_holders_are_walking(void);
