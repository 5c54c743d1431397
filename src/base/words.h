// Looking into names and paths.
#pragma once

#include <stdbool.h>

// What follows `prefix`; NULL when the text starts otherwise.
const char *sight_after(const char *text, const char *prefix);
bool sight_ends_with(const char *text, const char *suffix);
const char *sight_base_name(const char *path);
// Ignores case. `words` ends with NULL.
bool sight_contains_any(const char *text, const char *const *words);
