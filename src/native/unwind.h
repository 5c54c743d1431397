// From a thread's registers and stack to the sites that it will return through.
#pragma once

#include "native/code.h"
#include "native/native.h"

struct sight_trace {
    SIGHT_ARRAY(sight_id) sites; // root first
    bool whole;                  // it begins at the root
};

// Replaces `trace`.
void sight_unwind(struct sight_code_map *map, const struct sight_machine_stack *machine,
                  struct sight_trace *trace);
