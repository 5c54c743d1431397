// Draws a call tree as a self-contained SVG, plain or as the difference between two profiles.
#pragma once

#include "base/array.h"
#include "base/buffer.h"
#include "base/error.h"
#include "base/table.h"

enum sight_flame_unit {
    SIGHT_FLAME_NANOSECONDS,
    SIGHT_FLAME_COUNT,
    SIGHT_FLAME_BYTES,
};

// Picks a frame's colour in a plain graph.
enum sight_flame_origin {
    SIGHT_FLAME_APPLICATION,
    SIGHT_FLAME_LIBRARY, // gems and the standard library
    SIGHT_FLAME_C_METHOD,
    SIGHT_FLAME_NATIVE,
    SIGHT_FLAME_KERNEL,
    SIGHT_FLAME_OTHER,
};

struct sight_flame_node {
    sight_id parent; // the index of an earlier node
    const char *name;
    const char *file; // may be NULL
    uint32_t line;    // 0 for none
    enum sight_flame_origin origin;
    uint64_t self;        // its own value, without that of its children
    uint64_t self_before; // the same in the earlier profile of a differential graph
};

struct sight_flame_graph {
    const char *title, *subtitle;
    enum sight_flame_unit unit;
    // A frame is then as wide as its values before and after together, so that what vanished shows too, and
    // is red or blue by how much it grew or shrank.
    bool differential;
    double min_width_percent;                   // narrower frames are left out; 0 for the default
    SIGHT_ARRAY(struct sight_flame_node) nodes; // node 0 is the root, "all"; siblings come in any order
};

bool sight_flame_draw(const struct sight_flame_graph *graph, struct sight_buffer *out,
                      struct sight_error *err);
