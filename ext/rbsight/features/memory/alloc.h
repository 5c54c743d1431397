// The allocation hook: picks samples within the windows, and copies their stacks. Context: gvl.
#pragma once

#include "capture/capture.h"

struct sight_alloc_body {
    uint64_t number; // of the sample, as heap.h counts them
    VALUE klass;     // 0 when `type` says all
    uint8_t type;    // enum ruby_value_type; RUBY_T_NONE when the objects were not seen
};

// Takes one allocation in `every`, or with 0 as many as it can afford. False when Ruby has no room for a job.
// `make_room` is called when the samples outrun the collector.
bool sight_alloc_start(uint64_t every, void (*make_room)(void));
void sight_alloc_stop(void);
// Context: the GC, while it marks.
void sight_alloc_note_gc(void);
