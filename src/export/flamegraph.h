// Draws a call tree as a self-contained SVG.
#pragma once

#include "analysis/tree.h"
#include "base/buffer.h"

// A tree with a baseline gives a differential graph: a frame is as wide as its two totals together, so that
// what vanished shows too, and is red or blue by how much it grew or shrank.
bool sight_flamegraph_write(const struct sight_view *view, const struct sight_tree *tree,
                            struct sight_buffer *out, struct sight_error *err);
