// A query's values may be personal data, so they never reach a recording.
#pragma once

#include <stddef.h>

// Copies the start of `sql` with "?" for strings and numbers, and without comments. Where dialects differ
// about a string's end, the copy ends. Returns its size; it has no NUL.
size_t sight_sql_without_values(const char *sql, size_t size, char *copy, size_t room);
