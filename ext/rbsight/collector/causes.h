// Finds who made a thread wait, and in which code.
#pragma once

#include "collector/collector.h"

// Notes that the thread held its Ractor's GVL at that time and place.
void sight_causes_note_holder(struct sight_collector *collector, struct sight_ruby_thread *thread,
                              uint64_t time_ns, struct sight_place place);
// Writes a wait for the GVL, shared among the holders seen between `from_ns` and `until_ns`; when there were
// none, it goes to `holder`, which may be NULL.
void sight_write_gvl_wait(struct sight_collector *collector, struct sight_ruby_thread *thread,
                          struct sight_event event, uint64_t from_ns, uint64_t until_ns,
                          struct sight_ruby_thread *holder);

// Looks up who owns `mutex`, for which the thread waits, and remembers that in its log.
void sight_causes_find_lock_owner(struct sight_collector *collector, struct sight_ruby_thread *thread,
                                  uintptr_t mutex);
// Writes a block, with the owner of `mutex` if there is one.
void sight_write_block(struct sight_collector *collector, struct sight_ruby_thread *thread,
                       struct sight_event event, uintptr_t mutex);

// Where a thread without the GVL is. NULL when it has moved on, or cannot be read.
struct sight_place *sight_waiting_place(struct sight_collector *collector, struct sight_ruby_thread *thread);
