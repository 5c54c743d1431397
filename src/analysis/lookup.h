// Finds the method that a user means.
#pragma once

#include "analysis/code.h"

// Takes a name as reports print it, its ending, or the file and line that its definition starts at. Sets
// `method` to a string. When several fit, the error lists them.
bool sight_find_method(const struct sight_code_index *code, const char *wanted, sight_id *method,
                       struct sight_error *err);
