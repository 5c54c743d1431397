// Every thread of one process at one instant: a view with one event for each.
#pragma once

#include "analysis/view.h"
#include "base/buffer.h"

// Threads with the same stack and state are shown once.
bool sight_snapshot_write_text(const struct sight_view *view, struct sight_buffer *out,
                               struct sight_error *err);
bool sight_snapshot_write_json(const struct sight_view *view, struct sight_buffer *out,
                               struct sight_error *err);
