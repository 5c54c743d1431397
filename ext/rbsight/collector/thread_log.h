// What the collector keeps for each thread. Under the collector's lock.
#pragma once

#include "collector/names.h"
#include "profile/writer.h"

// Whom a wait is blamed on. The serial is 0 for nobody.
struct sight_cause {
    uint32_t serial;
    struct sight_ruby_thread *thread;
    sight_id stack;
};

// The stacks that an log remembers.
enum sight_place {
    SIGHT_PLACE_TALLIED, // and one more for each further tally: where that one was last reported
    SIGHT_PLACE_HELD = SIGHT_PLACE_TALLIED + SIGHT_TALLIES, // the last sample with the GVL
    SIGHT_PLACE_RAN_MIXED,                                  // the next, with its native frames
    SIGHT_PLACE_RAN,                                        // the last CPU sample
    SIGHT_PLACE_WAITING,                                    // read in the wait `waiting_for`
    SIGHT_PLACE_STALLED,                                    // read at CPU time `stalled_at_cpu_ns`
    SIGHT_PLACE_LOCK_OWNER,
    SIGHT_PLACE_CAUSE, // the last sample with the GVL, kept from one session to the next
    SIGHT_PLACES,
};

struct sight_thread_log {
    struct sight_thread_info info;
    char name[256], ractor_name[128];
    bool described; // the sessions have `info` as it is

    uint32_t checks; // of its name, that were due
    uint32_t releases_at_check;

    // How much of the thread's totals has been written.
    uint64_t cpu_ns, held_ns, gc_ns, tallies[SIGHT_TALLIES];
    uint64_t sampled_ns, spells_until_ns;
    uint8_t ran_as; // enum sight_activity, of SIGHT_PLACE_RAN

    struct sight_path path;
    struct sight_named_stack places[SIGHT_PLACES];
    uint64_t waiting_for, stalled_at_cpu_ns;
    uint64_t unplaced_stall_ns; // blocked with the GVL before any poll could see where

    uintptr_t owned_mutex;
    struct sight_cause lock_owner; // of `owned_mutex`, when last seen; its stack is SIGHT_PLACE_LOCK_OWNER

    // For Ruby 3.1's poller.
    uint64_t polled_ns, inspected_ns, seen_cpu_ns, seen_blocks, unplaced_blocks, unseen_blocks;
    uint64_t unplaced_ns[SIGHT_PHASE_ENDED]; // by phase
    uint8_t released_as;                     // enum sight_activity
    uint8_t polled_phase;                    // enum sight_phase
    bool placed;                             // SIGHT_PLACE_WAITING was read in this phase
    bool parked;                             // it had not run since it was last inspected
    bool newly_ready;
};

// Adds it at first need. NULL when out of memory.
struct sight_thread_log *sight_thread_log_of(struct sight_ruby_thread *thread);
void sight_account_close(struct sight_ruby_thread *thread);
// Tells the sessions about the thread, if it has changed. Its name is read again if `thoroughly`, or when
// due.
void sight_account_describe(struct sight_ruby_thread *thread, bool thoroughly);
void sight_account_carry(struct sight_thread_log *log);
