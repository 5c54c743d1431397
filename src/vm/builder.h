// Builds an interned stack from named frames, root first. It is the one place that hides frames, folds
// handlers into their methods, and cuts a stack that is too deep.
#pragma once

#include "base/array.h"
#include "os/memory.h"
#include "profile/catalog.h"

enum sight_naming {
    SIGHT_NAMED,
    SIGHT_NAMED_FOLDED,  // a rescue or ensure frame: it has its method's name, and replaces the frame below
    SIGHT_NAMED_HIDDEN,  // has no place in a stack: the dummy <main> at the root, and Rbsight.label itself
    SIGHT_NAMED_LABELS,  // Rbsight::Labels#apply, hidden too
    SIGHT_NAMED_NOTHING, // not a frame: torn, freed or moved
};

// What it takes to place a Ruby frame among those of the machine stack.
struct sight_landmark {
    sight_id frame;
    uint32_t entries;      // calls of vm_exec that began with this frame, or with hidden ones just under it
    sight_addr c_function; // what a C method runs; 0 for other frames, and when unknown
};

struct sight_landmarks {
    SIGHT_ARRAY(struct sight_landmark) frames; // one for each frame of the named stack, root first
    sight_addr bytecode; // the pc of any of its Ruby frames: instructions point into the interpreter
};

// All zeros is a new one. It remembers ids of the last stack, since the next is mostly the same.
struct sight_stack_builder {
    struct sight_landmarks landmarks;
    SIGHT_ARRAY(struct sight_built_stack) built;
    uint32_t entries; // of hidden frames, for the next one that shows
};

// Makes room for so many frames and a gap. False when out of memory.
bool sight_builder_begin(struct sight_stack_builder *builder, size_t frames);
void sight_builder_add(struct sight_stack_builder *builder, struct sight_catalog *catalog,
                       enum sight_naming naming, struct sight_landmark landmark);
void sight_builder_add_gap(struct sight_stack_builder *builder, struct sight_catalog *catalog);
// A stack deeper than `max_depth` or SIGHT_STACK_DEPTH_MAX gets a gap. `max_depth` may be 0.
sight_id sight_builder_finish(struct sight_stack_builder *builder, struct sight_catalog *catalog,
                              size_t max_depth);
// Also due when the catalog changes. The builder stays usable.
void sight_builder_deinit(struct sight_stack_builder *builder);
