// What the rules about a process's size go by.
#pragma once

#include "analysis/memory/readings.h"

struct sight_rss_level {
    uint64_t time_ns, bytes;
};

// One process's, each in the order of time.
struct sight_sizes {
    const struct sight_view *view;
    sight_id process;
    uint64_t from_ns, to_ns; // its life, within the window
    uint64_t peak_bytes;
    SIGHT_ARRAY(struct sight_rss_level) levels; // of its RSS
    SIGHT_ARRAY(struct sight_slice) pagings;
    struct sight_rss_readings readings;
};

// Returns false when out of memory.
typedef bool sight_sizes_visitor(const struct sight_sizes *sizes, void *context);
// Visits each process whose RSS has differed by at least so much. False when out of memory.
bool sight_sizes_each(const struct sight_view *view, uint64_t least_range_bytes, sight_sizes_visitor *visit,
                      void *context);
