// Keeps an observer's table in step with the VM's list of threads, and tells a thread from a later one in its
// place.
#pragma once

#include "attach/poll/observer.h"

// Reads every thread again, and finds those that came and went. False when the VM cannot be read.
bool sight_identity_update(struct sight_observer *observer, uint64_t now_ns);
// Once a look, after the stacks are read.
void sight_identity_note_gc(struct sight_observer *observer, uint64_t gc_count);
// Then for each thread whose stack was read. False when that stack may be a later thread's, which the next
// update lists in its place.
bool sight_identity_confirm(struct sight_observer *observer, struct sight_observed *thread);
// Then reads the names that are due: those of young threads often, since programs name them after starting
// them.
void sight_identity_read_names(struct sight_observer *observer, uint64_t now_ns);
