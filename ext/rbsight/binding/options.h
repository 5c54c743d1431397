// What a session asks for.
#pragma once

#include "capture/shared.h"

struct sight_options {
    unsigned rate_hz;
    unsigned features;    // enum sight_feature_bit
    uint64_t alloc_every; // one allocation in so many; 0 to let the rate adapt
    bool all_native_frames;
    bool no_signals;
};

// Context: gvl. Reads the Hash that lib/ has checked; raises on a wrong type.
struct sight_options sight_options_read(VALUE hash);
// Widens `merged` to serve `options` too.
void sight_options_merge(struct sight_options *merged, const struct sight_options *options);
// The flags that are on, for SIGHT_PROPERTY_FEATURES.
void sight_options_describe(const struct sight_options *options, char *text, size_t size);
// The flag of the lowest of the bits.
const char *sight_feature_name(unsigned bits);
