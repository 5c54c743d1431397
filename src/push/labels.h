// A server keeps a series for each set of labels, and refuses sets that are too large.
#pragma once

#include "profile/profile.h"

enum {
    SIGHT_PUSHED_KEYS_MAX = 12,
    SIGHT_PUSHED_VALUES_MAX = 250, // of one key; trace_id and span_id are links, and have no limit
    SIGHT_PUSHED_KEY_BYTES_MAX = 128,
    SIGHT_PUSHED_VALUE_BYTES_MAX = 500, // an invalid byte is later spelt out in four
};

// Rewrites the events' labels and classes within the limits: further keys go, further values become
// "(other)".
bool sight_push_bound_labels(struct sight_profile *profile);
