// Finds who made a thread wait, and in which code. Under the collector's lock.
#pragma once

#include "collector/thread_log.h"

// Notes that the thread held its Ractor's GVL at that time and stack.
void sight_blame_note_holder(struct sight_ruby_thread *thread, uint64_t time_ns, sight_id stack);
// Writes a wait for the GVL, split over the holders seen between `from_ns` and `until_ns`; when there were
// none, it goes to `holder`, which may be NULL.
void sight_blame_gvl_wait(struct sight_ruby_thread *thread, struct sight_event event, uint64_t from_ns,
                          uint64_t until_ns, struct sight_ruby_thread *holder);

// Looks up who owns `mutex`, for which the thread waits, and remembers that in its log.
void sight_blame_watch_lock(struct sight_ruby_thread *thread, uintptr_t mutex);
// Writes a block, with the owner of `mutex` if there is one.
void sight_blame_block(struct sight_ruby_thread *thread, struct sight_event event, uintptr_t mutex);

// Where a thread without the GVL is. False when it has moved on, or cannot be read.
bool sight_waiting_stack(struct sight_ruby_thread *thread, struct sight_named_stack *named);

void sight_blame_forget(void);
void sight_blame_carry(void);
