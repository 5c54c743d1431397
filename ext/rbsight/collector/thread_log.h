// What the collector keeps for each thread.
#pragma once

#include "collector/collector.h"

// Where a thread's remainders go, since no sample of their own will come.
struct sight_last_places {
    struct sight_place tallied[SIGHT_TALLIES]; // where each was last reported
    struct sight_place held;                   // the last sample with the GVL
    struct sight_place ran, ran_with_native;   // the last CPU sample
    uint8_t ran_as;                            // enum sight_activity
};

// For Ruby 3.1's poller.
struct sight_polled_thread {
    uint64_t until_ns, inspected_ns, seen_cpu_ns, seen_blocks, unplaced_blocks, unseen_blocks;
    uint64_t unplaced_ns[SIGHT_PHASE_ENDED]; // by phase
    uint8_t released_as;                     // enum sight_activity
    uint8_t phase;                           // enum sight_phase
    bool placed;                             // the log's `waiting` was read in this phase
    bool parked;                             // it had not run since it was last inspected
    bool newly_ready;
};

struct sight_thread_log {
    struct sight_thread_info info;
    char name[256], ractor_name[128];
    bool described;  // the sessions have `info` as it is
    uint32_t checks; // of its name, that were due
    uint32_t releases_at_check;

    // How much of the thread's totals has been written.
    uint64_t cpu_ns, held_ns, gc_ns, tallies[SIGHT_TALLIES];
    uint64_t sampled_ns, spells_until_ns;

    struct sight_last_stack stack;
    struct sight_last_places last;
    struct sight_place as_cause; // the last sample with the GVL, kept from one session to the next
    struct sight_place waiting, stalled;
    uint64_t waiting_since_ns, stalled_at_cpu_ns; // which wait and which stall those were read in
    uint64_t unplaced_stall_ns;                   // blocked with the GVL before any poll could see where
    struct sight_lock_owner {
        uintptr_t mutex;
        uint32_t serial;
        struct sight_place place;
    } lock_owner; // when last seen
    struct sight_polled_thread polled;
};

// Adds it at first need. NULL when out of memory.
struct sight_thread_log *sight_thread_log_of(struct sight_ruby_thread *thread);
void sight_thread_log_close(struct sight_ruby_thread *thread);
// Tells the sessions about the thread, if it has changed. Its name is read again if `thoroughly`, or when
// due.
void sight_thread_log_describe(struct sight_collector *collector, struct sight_ruby_thread *thread,
                               bool thoroughly);
