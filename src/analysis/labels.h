// Time and requests by the application's labels.
#pragma once

#include "analysis/requests/percentiles.h"

enum {
    SIGHT_LABEL_KEYS_MAX = 20,   // the keys with the least time are left out beyond it
    SIGHT_LABEL_VALUES_MAX = 50, // of one key; the rest of its values share one group
    SIGHT_ENDPOINTS_MAX = 1000,  // the same for endpoints and jobs
};

struct sight_label_group {
    sight_id key, value; // strings
    bool rest;           // stands for the key's values beyond the limit
    bool one_off;        // its key is an id: there is about a value for each request
    struct sight_times times;
    uint64_t requests, request_ns, queue_ns, queries, query_ns;
    struct sight_percentiles percentiles; // none for the rest
};

struct sight_label_groups {
    struct sight_label_group *items; // by falling time
    size_t count;
};

// --show requests lifts the limits, and --top raises them. False when out of memory; deinit is due either
// way.
bool sight_label_groups_init(struct sight_label_groups *groups, const struct sight_view *view);
void sight_label_groups_deinit(struct sight_label_groups *groups);

bool sight_is_trace_key(const char *key);
bool sight_is_endpoint_key(const char *key);
// The string that names the work in a label set: its endpoint or job, or else its outermost label; or 0.
sight_id sight_endpoint_of(const struct sight_catalog *catalog, sight_id labels);
