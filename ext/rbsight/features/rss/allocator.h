// Which malloc this process has.
#pragma once

#include "profile/rss.h"

enum sight_allocator {
    SIGHT_ALLOCATOR_UNKNOWN,
    SIGHT_ALLOCATOR_GLIBC,
    SIGHT_ALLOCATOR_JEMALLOC,
};

// Context: gvl, since it takes the dynamic loader's lock.
enum sight_allocator sight_allocator_find(void);
// NULL for an unknown one.
const char *sight_allocator_name(enum sight_allocator allocator);
// What glibc has handed out from its arenas; 0 before 2.33. It holds up every thread that calls malloc.
uint64_t sight_glibc_used_bytes(void);
// Moves what jemalloc says it has from `other` to malloc's parts, if it keeps statistics. Context: any
// thread.
void sight_jemalloc_claim(struct sight_rss_figures *figures);
