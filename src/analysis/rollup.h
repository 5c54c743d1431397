// Adds up a metric by any grouping of frames, such as methods or lines.
#pragma once

#include "analysis/outline.h"

struct sight_rollup {
    uint64_t self;  // as the leaf
    uint64_t own;   // as the site: with the gems and C methods that it calls
    uint64_t total; // anywhere on the stack; recursion counts once
    uint64_t self_samples, own_samples, total_samples;
    uint32_t open; // while adding up: how many of its frames are on the stack
};

// `groups` gives each frame id a number below `group_count`; NULL makes each frame a group of its own.
// The caller frees the result, which is by group. NULL when out of memory.
struct sight_rollup *sight_roll_up(const struct sight_outline *outline, const sight_id *groups,
                                   size_t group_count);
