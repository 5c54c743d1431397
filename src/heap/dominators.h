// An object dominates those that every path from a root passes it to reach, so they die with it.
#pragma once

#include "heap/graph.h"

// By object: its bytes and those of all that it dominates; 0 for one that no root reaches. The caller frees
// the result, which is NULL when out of memory.
uint64_t *sight_retained_bytes(const struct sight_graph *graph);
