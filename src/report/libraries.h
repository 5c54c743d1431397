// The part of a report that divides the view's metric among gems, shared libraries, the application and Ruby.
// Running out of memory shows in the output's `failed`.
#pragma once

#include "analysis/outline.h"
#include "base/json.h"

// Appends one line, or nothing when no gem or library has a share worth telling.
void sight_libraries_text(const struct sight_view *view, const struct sight_outline *outline,
                          struct sight_buffer *out);
// Adds the key "libraries".
void sight_libraries_json(const struct sight_view *view, const struct sight_outline *outline,
                          struct sight_json *json);

// For the page, which divides the metric by the same rows under filters of its own.
struct sight_table sight_libraries_start(void);
// Finds or adds the function's row; 0 for a marker.
sight_id sight_library_row(const struct sight_view *view, struct sight_table *rows, sight_id function);
// Adds the keys "name" and "kind".
void sight_library_name_json(const struct sight_view *view, const struct sight_table *rows, sight_id id,
                             struct sight_json *json);
