// What changed between two profiles, method by method.
#pragma once

#include "analysis/totals.h"

// The part of a value that rests on samples.
struct sight_sampled {
    uint64_t value, samples;
};

// One method's value, as sight_method_value gives it, in both profiles.
struct sight_change {
    sight_id name, function; // of the later profile's catalog
    uint32_t line;
    bool application;
    uint64_t before, after;
    uint64_t before_total, after_total;
    struct sight_sampled before_sampled, after_sampled;
    double noise;     // the largest difference that sampling alone would make, but for three times in 1,000
    bool significant; // beyond the noise, and large enough to matter
};

struct sight_diff {
    struct sight_view before, after;
    struct sight_totals before_totals, after_totals;   // both by the stacks of `after`
    struct sight_totals before_sampled, after_sampled; // the same, without what was measured
    struct sight_change total;                         // has no name
    SIGHT_ARRAY(struct sight_change)
    changes; // the significant first, and of those the application's; then by size
};

// Adds the stacks of `before` to the catalog of `after`. Borrows both. Deinit is due either way.
bool sight_diff_init(struct sight_diff *diff, struct sight_profile *before, struct sight_profile *after,
                     const struct sight_view_options *options, struct sight_error *err);
void sight_diff_deinit(struct sight_diff *diff);
// In percent of `before`; infinite for growth from nothing.
double sight_change_percent(const struct sight_change *change);
