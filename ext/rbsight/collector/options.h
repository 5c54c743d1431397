// What a session asks for.
#pragma once

#include "capture/shared.h"

// In the order of enum sight_feature_bit.
#define SIGHT_FEATURE_NAMES "timeline", "native", "alloc", "heap", "fibers"

struct sight_options {
    unsigned rate_hz;
    unsigned features;    // enum sight_feature_bit
    uint64_t alloc_every; // one allocation in so many; 0 to let the rate adapt
    bool all_native_frames;
    bool no_signals;
};
