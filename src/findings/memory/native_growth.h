// The RSS keeps rising, by memory that no String, Array or Hash holds, and that is not free.
#pragma once

#include "findings/findings.h"

// The finding's `bytes` are the growth that was measured.
struct sight_native_growth {
    uint64_t span_ns;   // over which it was
    uint64_t rss_bytes; // at the end
    bool is_from_malloc;
    sight_id endpoint; // a string: that of most of it; may be 0
    size_t processes;
};

sight_rule sight_find_native_growth;
