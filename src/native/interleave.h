// Puts native and Ruby frames in the order of their calls.
//
// Each call of vm_exec runs the Ruby frames from one FINISH frame up to the next, so the two stacks fall into
// the same number of stretches. Within a stretch Ruby methods come first, and a C method stands just under
// the function that implements it.
#pragma once

#include "native/unwind.h"

struct sight_interned_frame {
    sight_id frame, stack;
};

// What one stack leaves for the next. All zeros to begin with.
struct sight_interleaver {
    SIGHT_ARRAY(uint32_t) entries;                 // where each call of vm_exec begins in the trace
    SIGHT_ARRAY(struct sight_interned_frame) last; // the last result, most of which the next one shares
    bool knows_interpreter;
};

void sight_interleaver_deinit(struct sight_interleaver *interleaver);
sight_id sight_interleave(struct sight_interleaver *interleaver, struct sight_code_map *map,
                          const struct sight_trace *trace, const struct sight_landmarks *ruby);
