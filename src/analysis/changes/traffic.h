// The requests of two views, by endpoint, so that they can be compared whatever their numbers and their mix.
#pragma once

#include "analysis/changes/growth.h"

struct sight_endpoint_side {
    uint64_t requests, request_ns;
    uint64_t value; // of the metric
    double sampling_variance, squared_request_ns;
    double fit; // what makes the slices add up to `value`
};

struct sight_endpoint_traffic {
    sight_id name; // a string of the later catalog
    struct sight_endpoint_side sides[SIGHT_SIDES];
};

struct sight_traffic {
    struct sight_table endpoints;
    sight_id *rows[SIGHT_SIDES];   // by each side's label set: its endpoint's row, or 0
    uint64_t compared_requests;    // the later ones, of the endpoints that both sides have
    uint64_t outside[SIGHT_SIDES]; // the metric outside requests
    bool measured; // the metric is all of the requests' wall time, which their spans give exactly
};

// Adds the earlier endpoints' names to `later_catalog`. False when out of memory; deinit is due either way.
bool sight_traffic_init(struct sight_traffic *traffic, const struct sight_view *views[SIGHT_SIDES],
                        struct sight_catalog *later_catalog);
void sight_traffic_deinit(struct sight_traffic *traffic);

// What makes an amount under `labels` that of the later requests. 0 unless both sides have its endpoint.
double sight_traffic_scale(const struct sight_traffic *traffic, enum sight_side side, sight_id labels);
// Of one request's cost on that side: from sampling, and from how much requests differ.
double sight_endpoint_variance(const struct sight_endpoint_side *side);
// The same, of its duration.
double sight_endpoint_duration_variance(const struct sight_endpoint_side *side);

static inline struct sight_endpoint_traffic *sight_traffic_at(const struct sight_traffic *traffic,
                                                              sight_id id)
{
    return sight_table_row(&traffic->endpoints, id);
}
