// The names of references in a live heap. Only what is known to be code gets one. Context: the walk's
// process.
#pragma once

#include "features/holders/objects.h"
#include "heap/paths.h"

// NULL when out of memory.
struct sight_paths *sight_live_heap_paths(struct sight_live_heap *heap);
