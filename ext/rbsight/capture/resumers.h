// The fibers that a fiber works for, in this process. Context: signal, on a thread that stands still.
#pragma once

#include "capture/shared.h"
#include "vm/fiber_links.h"

// Execution contexts.
struct sight_resumers {
    uintptr_t waiting[SIGHT_RESUMERS_MAX]; // for it to yield; the nearest first
    size_t count;
    // The thread's first fiber, unless that is the fiber itself or among those. One that was transferred to,
    // as by a scheduler, has no resumer, but still runs within the first fiber's labels.
    uintptr_t first_fiber;
};

// `ec` may be 0.
struct sight_resumers sight_resumers_of(uintptr_t ec);
