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
