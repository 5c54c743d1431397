// One screen of `top`: what the threads do now, and the hottest methods of the view's events.
#pragma once

#include "analysis/view.h"
#include "base/buffer.h"

// At most `rows` lines, each ending in \n. Lines are not cut to a width.
bool sight_dashboard_write(const struct sight_view *view, size_t rows, struct sight_buffer *out,
                           struct sight_error *err);
