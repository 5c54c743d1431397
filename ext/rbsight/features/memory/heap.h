// The sampled objects. Each waits in a queue until the collector has named its stack and it has been
// measured, which happens at the next GC or within a second, when its buffer has had time to grow. With
// --heap it is then followed until it dies. Nothing here marks or asks for an id: the dead are dropped as
// marking ends.
//
// Its lock comes after the collector's, and is never held while waiting, allocating from Ruby or calling a C
// extension.
#pragma once

#include "collector/names.h"
#include "features/memory/shared_strings.h"

// Where a sample came from, with no padding.
struct sight_origin {
    VALUE thread; // only to compare with; it may be dead
    uint32_t serial;
    struct sight_place place; // its stack has one more frame, which is named after the class
};

struct sight_sampled_object {
    VALUE object; // 0 once it is dead, or no longer followed
    uint64_t born_ns;
    uint64_t weight; // how many objects it stands for
    uint64_t bytes;  // of the one object; 0 until it has been measured
    struct sight_origin origin;
    struct sight_string_source source; // of a String
    uint32_t cluster;
    uint16_t site;     // in sight_alloc_sites
    uint8_t survivals; // of GCs, up to a few
};

// Context: gvl.

// `follow` says whether objects are followed after they have been measured. False when out of memory, or of
// room for a job.
bool sight_heap_start(bool follow);
// Forgets all samples, once the collector has stopped calling.
void sight_heap_stop(void);
bool sight_heap_has_room(void);
bool sight_heap_is_followed(void);
// Returns the sample's number.
uint64_t sight_heap_add(const struct sight_sampled_object *sample);
// Measures all in the queue without calling a C extension.
void sight_heap_measure_at_once(void);
// The same at a safepoint, where it may call one.
void sight_heap_measure_new(void);
// Also measures those that are followed, since they may have grown.
void sight_heap_measure_all(bool at_safepoint);
// Context: any thread. When the last major GC was seen; 0 if none has been.
uint64_t sight_heap_major_gc_ns(void);

// Context: the GC.
void sight_heap_mark(void);
void sight_heap_compact(void);

// The rest: under the collector's lock. Visitors must not wait for the GC.

void sight_heap_name(uint64_t number, struct sight_origin origin);
// Takes the samples that are named and measured from the queue.
typedef void sight_heap_visitor(void *context, struct sight_sampled_object *sample);
void sight_heap_dequeue(sight_heap_visitor *visit, void *context);
// Visits the followed objects that are not known to be dead.
void sight_heap_each_alive(sight_heap_visitor *visit, void *context);
// Whether followed objects were forgotten, because a GC went by unseen.
bool sight_heap_lost_track(void);
