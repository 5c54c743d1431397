// What the RSS of each process was made of, over time.
#pragma once

#include "analysis/view.h"
#include "profile/rss.h"

struct sight_rss_reading {
    uint64_t process, time_ns;
    struct sight_rss_figures figures;
    sight_id attributes;
    uint32_t counters, counters_seen; // that it was written with, and that are left
};

// By process, and then by time.
struct sight_rss_readings {
    struct sight_rss_reading *items;
    size_t count, capacity;
};

// Those in the view's window. False when out of memory; SIGHT_FREE is due either way.
bool sight_rss_readings_init(struct sight_rss_readings *readings, const struct sight_view *view);
// One process's, which it borrows. Their count may be 0.
struct sight_rss_readings sight_rss_readings_of(const struct sight_rss_readings *readings, sight_id process);
// NULL when the process has none.
const struct sight_rss_reading *sight_rss_last_reading(const struct sight_rss_readings *readings,
                                                       sight_id process);
