// What has been learned about the places that allocate. Places may share a row, since it only steers how
// densely they are sampled, and never what a sample stands for. Context: gvl, the GC included.
#pragma once

#include <stdatomic.h>
#include <stdint.h>

enum {
    SIGHT_SITE_BITS = 13
};

struct sight_alloc_site {
    uint32_t bytes;       // what its next object is expected to take
    uint16_t seen;        // its allocations so far, while they are few
    _Atomic int8_t keeps; // positive when its objects have lately survived their first GC
};

extern struct sight_alloc_site sight_alloc_sites[1 << SIGHT_SITE_BITS];

static inline void sight_site_learn_bytes(struct sight_alloc_site *site, uint64_t bytes)
{
    uint32_t seen = bytes < UINT32_MAX ? (uint32_t)bytes : UINT32_MAX;
    site->bytes = seen > site->bytes ? seen : site->bytes - (site->bytes - seen) / 8;
}

static inline void sight_site_learn_fate(struct sight_alloc_site *site, int survived)
{
    int keeps = site->keeps + (survived ? 1 : -1);
    if (keeps >= -8 && keeps <= 8)
        atomic_store_explicit(&site->keeps, (int8_t)keeps, memory_order_relaxed);
}
