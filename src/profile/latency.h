// How long requests took, on two logarithmic scales.
#pragma once

#include "profile/catalog.h"
#include "profile/event.h"

enum {
    SIGHT_LATENCY_BUCKETS_PER_CLASS = 8,
    SIGHT_LATENCY_CLASSES = UINT8_MAX + 1,
};

// For percentiles: 32 buckets for each doubling, so the durations in one differ by at most 3%. Request spans
// may be merged only within a bucket.
static inline uint32_t sight_latency_bucket(uint64_t request_ns)
{
    enum {
        FINE_BITS = 5,
        LEAST_BITS = 10, // all below a microsecond share the first bucket
    };
    if (request_ns >> LEAST_BITS == 0)
        return 0;
    uint32_t top_bit = 63 - (uint32_t)__builtin_clzll(request_ns);
    uint32_t fine = (uint32_t)(request_ns >> (top_bit - FINE_BITS)) & ((1U << FINE_BITS) - 1);
    return (top_bit - LEAST_BITS) << FINE_BITS | fine;
}

// For an event's `latency`: 4 classes for each doubling, from 1. Stored in recordings.
static inline uint8_t sight_latency_class(uint64_t request_ns)
{
    return (uint8_t)(sight_latency_bucket(request_ns) / SIGHT_LATENCY_BUCKETS_PER_CLASS + 1);
}

// Gives time, and the statements of requests that had not ended when they were written, the `latency` of the
// request that they happened in, if its span is among the events. Leaves summed events alone. False when out
// of memory.
bool sight_latency_assign(const struct sight_catalog *catalog, struct sight_event *events, size_t count);
