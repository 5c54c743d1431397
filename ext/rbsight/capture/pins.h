// Keeps the objects that the collector has yet to read alive and in place: those in the ring, and the
// threads. It lets go of each as soon as it has been read, and wakes the collector after a GC, so none grows
// old.
//
// The marking lock keeps the collector from releasing records and threads' slots while the GC walks them.
// Nothing waits with it, except for a signal handler to return.
#pragma once

#include "capture/shared.h"

// Context: gvl, once. `mark_more` runs in each GC.
void sight_pins_init(void (*mark_more)(void));
void sight_pins_forked(void);

// The rest: under the collector's lock.

// Frees the ring's room before `position`.
void sight_pins_release_ring(uint64_t position);
// Frees the thread's slot.
void sight_pins_release_thread(struct sight_ruby_thread *thread);
// Waits for a GC in progress that could move objects, and then says whether any has moved them since GC.count
// was `gc_count`, that one included if `during` it.
bool sight_objects_moved(uint32_t gc_count, bool during);
