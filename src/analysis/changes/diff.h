// What changed between two profiles, by endpoint and by method.
#pragma once

#include "analysis/changes/traffic.h"
#include "analysis/totals.h"

// A value on both sides: a total, or one request's when the diff is `per_request`.
struct sight_change {
    double before, after;
    double noise;     // the largest difference that chance alone would make, but for three times in 1,000
    bool significant; // beyond the noise, and large enough to matter
};

struct sight_method_change {
    sight_id name, function; // of the later profile's catalog
    uint32_t line;
    bool application;
    struct sight_change value; // as sight_method_value gives it
    double before_total, after_total;
    double variances[SIGHT_SIDES];
};

// One request of an endpoint. A side without requests has zeros, and then nothing is significant.
struct sight_endpoint_change {
    sight_id name; // a string of the later profile's catalog
    uint64_t requests[SIGHT_SIDES];
    struct sight_change cost, duration_ns;
    sight_id culprit; // of a cost that grew: a later stack that ends in the method that did it; or 0
};

struct sight_diff {
    struct sight_view before, after;
    // Both sides have requests of some endpoint. The earlier ones are then weighted to the later ones'
    // numbers, and other work is left out.
    bool per_request;
    struct sight_traffic traffic;
    struct sight_totals before_totals, after_totals; // both by the stacks of `after`, for all requests
    struct sight_change total;
    SIGHT_ARRAY(struct sight_endpoint_change)
    endpoints; // the significant first, then by size in all requests
    SIGHT_ARRAY(struct sight_method_change)
    methods; // the significant first, and of those the application's; then by size
};

struct sight_diff_side {
    struct sight_profile *profile;
    struct sight_view_options options; // the same on both sides but for the window
};

// Adds the earlier stacks to the later catalog, so the profiles must be two. Borrows them. `by_totals`
// ignores requests. Deinit is due either way.
bool sight_diff_init(struct sight_diff *diff, const struct sight_diff_side sides[SIGHT_SIDES], bool by_totals,
                     struct sight_error *err);
void sight_diff_deinit(struct sight_diff *diff);
// In percent of `before`; infinite for growth from nothing.
double sight_change_percent(const struct sight_change *change);
double sight_change_size(const struct sight_change *change);
