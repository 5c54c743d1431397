// What the collector keeps for each thread.
#pragma once

#include "base/clock.h"
#include "collector/collector.h"

struct sight_weighted_sample {
    uint64_t time_ns, cpu_ns, wall_ns;
    struct sight_place place, with_native;
    uint8_t activity; // enum sight_activity
    uint8_t observations;
    const char *routine; // one of SIGHT_ROUTINE_*, or NULL
};

// The kernel's count of the time that a thread has waited for a CPU.
struct sight_starvation {
    pid_t tid;
    uint32_t releases;          // of the GVL, by the last reading
    uint64_t read_ns, total_ns; // that reading
    int64_t unclaimed_ns;       // negative when samples have found what the next reading will show
    uint64_t per_wake_ns;
    bool exact; // what is unclaimed holds beyond the next reading
};

// C code that is asleep with the GVL.
struct sight_stall {
    struct sight_place place;
    uint64_t cpu_ns;    // the thread's clock, which stands still meanwhile
    uint64_t seen_ns;   // by the last poll; 0 once all of it is written
    uint64_t unseen_ns; // of others, which ended before any poll could see where they were
};

// Where a thread's remainders go, since no sample of their own will come.
struct sight_last_places {
    struct sight_place tallied[SIGHT_TALLIES]; // where each was last reported
    struct sight_place held;                   // the last sample with the GVL
    struct sight_weighted_sample ran;          // the last CPU sample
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
    char name[SIGHT_THREAD_NAME_BYTES], ractor_name[128];
    bool described;  // the sessions have `info` as it is
    uint32_t checks; // of its name, that were due
    uint32_t releases_at_check;

    // How much of the thread's totals has been written.
    uint64_t cpu_ns, held_ns, gc_ns, tallies[SIGHT_TALLIES];
    uint64_t sampled_ns, spells_until_ns;
    int64_t wall_balance_ns; // where states are polled: recent samples' wall time, less their CPU time

    struct sight_last_stack stack;
    struct sight_last_places last;
    struct sight_place as_cause; // the last sample with the GVL, kept from one session to the next
    SIGHT_ARRAY(struct sight_weighted_sample) first_samples; // see samples.h
    bool past_first_samples;
    struct sight_place waiting;
    uint64_t waiting_since_ns; // which wait that was read in
    struct sight_starvation starved;
    struct sight_stall stall;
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

// What `total` has gained on `*written`, which catches up.
static inline uint64_t sight_take(uint64_t *written, uint64_t total)
{
    uint64_t gain = SIGHT_EXCESS(total, *written);
    *written += gain;
    return gain;
}

struct sight_event sight_time_event(struct sight_collector *collector, enum sight_activity activity,
                                    uint64_t until_ns, uint64_t duration_ns, struct sight_place place);
// Writes such an event, unless it is empty.
void sight_write_time(struct sight_collector *collector, const struct sight_ruby_thread *thread,
                      enum sight_activity activity, uint64_t until_ns, uint64_t duration_ns,
                      struct sight_place place);
