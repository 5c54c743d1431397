// Turns sampled objects into ALLOCATION and HEAP events. Under the collector's lock.
#pragma once

#include "collector/collector.h"

struct sight_memory_events {
    struct sight_collector *collector;
    double density; // up to 1: less makes censuses rarer
    struct sight_table allocations, census;
    uint64_t next_census_ns, counted_major_gc_ns;
    uint32_t edition; // that the followed objects' places were last brought up to

    // What the census in progress counts.
    uint64_t since_ns, now_ns;
    bool untested_too;
};

void sight_memory_events_init(struct sight_memory_events *events, struct sight_collector *collector);
void sight_memory_events_deinit(struct sight_memory_events *events);
void sight_memory_collect(struct sight_memory_events *events, const struct sight_capture *capture,
                          struct sight_place place);
// Adds up the samples that are ready, which makes room for more.
void sight_memory_gather(struct sight_memory_events *events);
// Has the gathered samples stand for so many objects more, but never for over twice their own.
void sight_memory_add_missed(struct sight_memory_events *events, uint64_t objects);
void sight_memory_write_allocations(struct sight_memory_events *events);
// At a `boundary` it counts all objects that no GC has freed. Otherwise it leaves out those that no GC has
// seen yet, unless their site's objects tend to survive, so that garbage does not look like growth.
void sight_memory_write_census(struct sight_memory_events *events, uint64_t now_ns, bool boundary);
