// The part of a report that tells of crashes.
#pragma once

#include "analysis/view.h"
#include "base/json.h"

// Appends each crash in the view, with its threads and libraries. False when there is none.
bool sight_crashes_text(const struct sight_view *view, struct sight_buffer *out);
// Adds the key "crashes".
void sight_crashes_json(const struct sight_view *view, struct sight_json *json);
