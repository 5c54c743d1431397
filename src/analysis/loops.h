// Finds the application's loops over collections, which show on a stack as a call to an iterator.
// `while` leaves no frame, and `loop` is how servers wait for work: neither counts.
#pragma once

#include "analysis/view.h"

// By stack: that stack cut after the frame that runs its innermost loop; 0 when it is in none.
// The caller frees it. NULL when out of memory.
sight_id *sight_find_loops(const struct sight_view *view);
// Whether the stack ends in a file's top level or a block of it, where a loop often just drives the program.
bool sight_is_script(const struct sight_view *view, sight_id stack);
