// The gem's Ruby code, which `run` has every Ruby load.
#pragma once

#include <limits.h>

#include "base/error.h"

// The absolute path of the lib directory that belongs with this executable.
bool sight_library_find(char directory[PATH_MAX], struct sight_error *err);
// Changes the environment so that each Ruby started from here on requires rbsight/auto from `directory`,
// if it can read it.
bool sight_library_preload(const char *directory);
