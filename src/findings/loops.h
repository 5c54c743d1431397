// Finds the application's loops over collections, which show on a stack as a call to an iterator, or as
// recursion. `while` leaves no frame, and `loop` is how servers wait for work: neither counts.
#pragma once

#include "findings/roles.h"

// By stack: that stack cut after the frame that runs its innermost loop; 0 when it is in none. A loop around
// a request is none of that request's. The caller frees it. NULL when out of memory.
sight_id *sight_find_loops(const struct sight_view *view, const uint32_t *roles);
// Whether each turn of the innermost loop, which may be 0, takes a batch of records and not one.
bool sight_is_batched(const struct sight_view *view, const uint32_t *roles, sight_id stack, sight_id loop);
// Whether the loop is an outermost `n.times`. That goes through no collection: it drives the program, as in a
// benchmark. `inside` is a stack within it.
bool sight_is_driver(const struct sight_view *view, const sight_id *loops, sight_id loop, sight_id inside);
// Whether the stack ends in a file's top level or a block of it, where a loop often just drives the program.
// A block in the body of a class or module is none: a route, a scope or a define_method stands for a method.
bool sight_is_script(const struct sight_view *view, sight_id stack);
// Whether the application is only a script's top level here, which has handed over to a library. That names
// no cause.
bool sight_is_handed_over(const struct sight_view *view, sight_id stack);
// The application's methods from the root of `stack` to its leaf, without blocks and scripts.
size_t sight_method_depth(const struct sight_view *view, sight_id stack);
