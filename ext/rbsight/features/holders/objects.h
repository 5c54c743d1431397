// Builds the graph of Ruby's heap, as the GC's own mark functions see it. Context: the walk's process, with
// the GC disabled.
#pragma once

#include "collector/names.h"
#include "heap/graph.h"

struct sight_live_heap {
    struct sight_names *names;
    struct sight_graph graph;
    struct sight_table class_names;
    sight_id top_level; // stands for the variables there
    sight_id searched;  // the object whose references are being added
    uint64_t faults;    // objects whose references or size could not be read
};

// Its process ends soon, so nothing frees it. False when the graph has failed. Once the program's code
// `has_returned`, the words on this machine stack are stale, and are no roots.
bool sight_live_heap_init(struct sight_live_heap *heap, struct sight_names *names, bool has_returned);
// Calls `visit` for each global variable that holds an object.
void sight_each_global(void (*visit)(void *context, const char *name, VALUE value), void *context);
// Whether the Thread has been started and has not ended.
bool sight_thread_is_alive(VALUE thread);
