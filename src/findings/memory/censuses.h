// What each method had alive at each census, and the test of whether such a series keeps rising.
#pragma once

#include "findings/blame.h"

enum {
    SIGHT_LEAST_CENSUSES = 4,
    SIGHT_LEAST_GROWTH_SAMPLES = 5,
    SIGHT_LEAST_GROWTH_BYTES = 1000000,
};
#define SIGHT_LEAST_GROWTH_NS UINT64_C(2000000000)

// What one method had alive at one census.
struct sight_level {
    uint64_t time_ns;
    sight_id process, method;
    uint64_t bytes, objects, samples;
    struct sight_squares squares;
    uint64_t largest;
    sight_id stack, thread, class;
};

// Of one method in one process, by time. Method 0 has an empty level at each census.
struct sight_levels {
    const struct sight_level *items;
    size_t count;
};

struct sight_censuses {
    struct sight_table levels; // sorted by process, method and time, so they cannot be looked up
};

// False when out of memory; deinit is due either way.
bool sight_censuses_init(struct sight_censuses *censuses, const struct sight_view *view);
void sight_censuses_deinit(struct sight_censuses *censuses);
struct sight_levels sight_levels_of(const struct sight_censuses *censuses, sight_id process, sight_id method);
// Those that follow `levels`, or the first after all zeros. Their count is 0 past the last.
struct sight_levels sight_levels_after(const struct sight_censuses *censuses, struct sight_levels levels);

// The floor at a census is the least that is alive from then on: it ignores garbage that awaits collection.
void sight_find_floors(struct sight_levels censuses, struct sight_levels levels, double *floors);

// Bytes over time.
struct sight_rise {
    const struct sight_level *times;
    const double *bytes;
    size_t count;
};

// In bytes a second, between two of its points.
double sight_rise_slope(struct sight_rise rise, size_t from, size_t to);
// In bytes a second; 0 unless it rises in each of the last three quarters, and has not slowed much at the
// end. The first quarter may be the program's boot, and with enough `readings` the second too.
double sight_steady_rate(struct sight_rise rise, size_t readings);
