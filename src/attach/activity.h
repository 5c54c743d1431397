// What a thread is doing, from what was read of it and of its native thread.
#pragma once

#include "profile/event.h"

struct sight_thread_facts {
    bool holds_gvl, awaits_gvl;
    bool during_gc; // its VM's
    bool on_cpu;
};

static inline enum sight_activity sight_activity_of(struct sight_thread_facts facts)
{
    // One Ractor collects, while the others sleep at its barrier with their GVLs.
    if (facts.holds_gvl)
        return facts.during_gc && facts.on_cpu ? SIGHT_ACTIVITY_GC : SIGHT_ACTIVITY_HOLDING;
    if (facts.awaits_gvl)
        return SIGHT_ACTIVITY_READY;
    return facts.on_cpu ? SIGHT_ACTIVITY_NATIVE : SIGHT_ACTIVITY_BLOCKED;
}

// Takes `starved_ns` off the start of a TIME event, and returns that part. It is measured, so it has no
// samples.
static inline struct sight_event sight_split_starved(struct sight_event *event, uint64_t starved_ns)
{
    struct sight_event starved = { .activity = SIGHT_ACTIVITY_STARVED,
                                   .time_ns = event->time_ns,
                                   .duration_ns = starved_ns,
                                   .stack = event->stack,
                                   .labels = event->labels };
    event->time_ns += starved_ns;
    event->duration_ns -= starved_ns;
    return starved;
}
