// What the summary and the JSON show for --method.
#pragma once

#include "analysis/view.h"
#include "base/json.h"

bool sight_method_write_text(const struct sight_view *view, struct sight_buffer *out,
                             struct sight_error *err);
// Adds the key "method". Running out of memory shows in the output's `failed`.
void sight_method_write_json(const struct sight_view *view, struct sight_json *json);
