// The profiled program's source files as they are now, where this machine has them.
#pragma once

#include <stdio.h>

#include "analysis/view.h"

// `name` is a frame's file. NULL unless it is a regular file of a sane size. The caller closes it.
FILE *sight_source_open(const struct sight_view *view, const char *name);
