// Keeps the objects that the collector will read alive and in place: those in the ring, the threads, and
// whatever has been named and is remembered by its address.
#pragma once

#include "capture/shared.h"

// Context: gvl, once.
void sight_pins_init(void);
void sight_pins_forked(void);

// Context: any thread. `object` may be any word. False when out of memory.
bool sight_pin(sight_addr object);

// The rest: under the collector's lock.
void sight_unpin_all(void);
// While the sampler is stopped, a major GC lets the pinned objects go. Whether it has since sight_unpin_all.
bool sight_pins_lapsed(void);
// Frees the ring's room before `position`. What is still wanted of it must have been pinned.
void sight_pins_release_ring(uint64_t position);

// Waits for a GC in progress to end, and then says whether any has moved objects since GC.count was
// `gc_count`, that one included if `during` it.
bool sight_objects_moved(uint32_t gc_count, bool during);
