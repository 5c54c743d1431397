// The profiled program's source files as they are now, where this machine has them.
#pragma once

#include <stdio.h>

#include "analysis/view.h"

// `name` is a frame's file. NULL unless it is a regular file of a sane size. The caller closes it.
FILE *sight_source_open(const struct sight_view *view, const char *name);
// Whether the stack's leaf stands in a `while` or `until` loop that counts, or empties a collection.
// False without the source.
bool sight_source_shows_loop(const struct sight_view *view, sight_id stack);
