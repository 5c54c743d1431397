// The diff of two heaps, by holder. Running out of memory shows in the output's `failed`.
#pragma once

#include "analysis/changes/diff.h"
#include "base/json.h"

void sight_holder_changes_text(const struct sight_diff *diff, struct sight_buffer *out);
// The key "holders".
void sight_holder_changes_json(const struct sight_diff *diff, struct sight_json *json);
