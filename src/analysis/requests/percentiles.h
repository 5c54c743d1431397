// Percentiles of requests' durations, for many groups at once. Memory follows the spread of the durations,
// not their number.
#pragma once

#include "analysis/view.h"

// By nearest rank, each within the width of a sight_latency_bucket. All zeros without requests.
struct sight_percentiles {
    uint64_t p50_ns, p95_ns, p99_ns, max_ns;
};

struct sight_histograms {
    struct sight_table buckets;
    sight_id next; // once reading has begun
};

struct sight_histograms sight_histograms_start(void);
// Adds a slice of a request span.
void sight_histograms_add(struct sight_histograms *histograms, sight_id group,
                          const struct sight_slice *slice);
// Gives each group in turn, and 0 after the last. Nothing may be added afterwards.
sight_id sight_histograms_next(struct sight_histograms *histograms, struct sight_percentiles *percentiles);
// False when memory ran out at any point.
bool sight_histograms_finish(struct sight_histograms *histograms);

// How long each request of a span took, also when the window cuts it or it sums many.
static inline uint64_t sight_request_ns(const struct sight_slice *slice)
{
    return slice->event->duration_ns / SIGHT_MAX(slice->event->count, 1);
}
