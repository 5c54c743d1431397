// The table of who holds the heap.
#pragma once

#include "base/json.h"
#include "report/overview.h"

void sight_holders_text(const struct sight_overview *overview, struct sight_buffer *out);
// The key "holders".
void sight_holders_json(const struct sight_overview *overview, struct sight_json *json);
// A path as a JSON string; null for 0.
void sight_json_path(struct sight_json *json, const char *key, const struct sight_view *view, sight_id path);
// A path as printable text, cut in the middle to `width`.
void sight_put_path(const struct sight_view *view, sight_id path, size_t width, struct sight_buffer *out);
