// What a reader should know about a recording before trusting its numbers.
#pragma once

#include "analysis/view.h"
#include "base/buffer.h"

// These append printable lines, each ending in \n.
// The samplers' notes, losses, damage, and processes that ended early.
void sight_write_notes(const struct sight_view *view, struct sight_buffer *out);
// Why the view's metric adds up to nothing, and what to try.
void sight_explain_emptiness(const struct sight_view *view, struct sight_buffer *out);
// Whether a window was asked for, and the input has nothing there.
bool sight_window_is_empty(const struct sight_view *view);
// Whether threads spend much time in a fiber scheduler, whose fibers were not recorded.
bool sight_hides_fibers(const struct sight_view *view);
