// Finds the loops that leave no iterator on a stack, by reading the method's source as it is now.
#pragma once

#include "analysis/view.h"

enum sight_source_loop {
    SIGHT_LOOP_NONE,     // also without the source
    SIGHT_LOOP_ENDLESS,  // runs until something else stops it, as servers and pollers do
    SIGHT_LOOP_COUNTING, // `while i < n`
    SIGHT_LOOP_DRAINING, // runs until its own work is used up: a collection, or pages
};

// Of the `while`, `until` and `loop` around the line of the stack's leaf: the innermost that is not endless.
enum sight_source_loop sight_source_loop_at(const struct sight_view *view, sight_id stack);
// Whether that line begins a block with a parameter. False without the source.
bool sight_source_block_has_parameter(const struct sight_view *view, sight_id stack);
