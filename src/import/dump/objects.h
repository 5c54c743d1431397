// Builds the graph of a heap from the records of its dump.
#pragma once

#include "heap/paths.h"
#include "import/dump/record.h"

struct sight_dumped_heap {
    struct sight_graph graph;
    struct sight_table classes, shapes;
    SIGHT_ARRAY(uint32_t) object_shapes; // by object, as far as any has one
    uint64_t objects, bytes;             // that the dump has
    uint64_t missing;                    // objects that it refers to and lacks
    bool has_roots, has_sites;
};

// Deinit is due either way.
bool sight_dumped_heap_init(struct sight_dumped_heap *heap, struct sight_catalog *catalog);
void sight_dumped_heap_deinit(struct sight_dumped_heap *heap);
// False for a record that makes no sense. Running out of room shows in the graph.
bool sight_dumped_heap_add(struct sight_dumped_heap *heap, const struct sight_dump_record *record);
// Of a dump that `is_partial`, objects that nothing refers to become roots. NULL when the graph has failed.
struct sight_paths *sight_dumped_heap_finish(struct sight_dumped_heap *heap, bool is_partial);
