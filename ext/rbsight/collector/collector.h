// All that the profiler knows in this process, and the native thread that keeps it up to date: it drains the
// ring, names frames, accounts for time and encodes the recordings. It never needs the GVL, so the program
// does not pay for that work, and a hung process is still recorded.
//
// There is a collector while any session runs. A forked child makes its own, and never waits for the lock of
// its parent's.
//
// Its lock guards the whole struct, the names, the sessions and the threads' logs. Every function in
// collector/ needs it, unless it says otherwise. Its holder runs no Ruby code, and reads no file but /proc's
// and, for native frames, libraries. It waits for an output only at exit, at exec and
// briefly before a walk of the heap. The order is:
//
//     the GVL, the collector's lock, and then one of: the marking lock (pins.c), the heap's, an outbox's
//
// The GC takes the marking lock and the heap's, never the collector's. So the collector may wait for a GC
// while it holds its own lock, and no other.
#pragma once

#include "collector/names.h"
#include "collector/options.h"
#include "record/process_log.h"
#include "record/wait_shares.h"

enum {
    // Waits are written at least once a second, so the history need not reach much further back.
    SIGHT_SIGHTINGS_MAX = 4096
};

// For how long polls stay frequent: after a sign of a stall or a lock, and after a stall has been seen.
#define SIGHT_SUSPICION_NS (300 * SIGHT_MS)
#define SIGHT_ALERT_NS (2 * SIGHT_SECOND)

// A thread was seen holding its Ractor's GVL.
struct sight_holder_sighting {
    uint64_t time_ns;
    uintptr_t ractor;
    uint32_t serial;
    struct sight_place place;
};

struct sight_collector {
    pthread_mutex_t lock;
    struct sight_names *names; // borrowed: they serve the next collector too
    const struct sight_state_source *states;
    const struct sight_stack_source *stacks;
    void *feature_states[SIGHT_FEATURE_ROWS];

    struct sight_session *sessions; // the newest first; the list changes only with the GVL held as well
    struct sight_note {
        const char *text;
        unsigned needed;
    } notes[16];
    size_t note_count;

    unsigned rate_hz, features; // of all sessions together
    struct sight_usage sampled; // all CPU samples so far, and the CPU time that they stand for
    struct sight_rss_gauge rss;
    bool ending; // the boundary under way is the end of the program: exit, exec or Process.daemon
    char title[SIGHT_TITLE_BYTES]; // from a survey, for where the system does not tell
    uint64_t random;

    struct {
        pthread_t thread;
        bool alive, stopping;
        uint64_t tick_interval_ns; // 0 when the kernel's timers deliver the whole rate
        uint64_t next_tick_ns, next_poll_ns, next_flush_ns;
    } loop;
    struct sight_wait_budget {
        uint64_t sample_interval_ns, reviewed_ns, records;
        unsigned coarseness;
    } budget;
    struct sight_stall_polls {
        uint64_t suspected_ns, stalls_until_ns, locks_until_ns;
    } stalls;
    struct sight_spare_samples { // see samples.h
        struct sight_spare_sample {
            sight_addr block;
            struct sight_place place;
            int64_t spare_ns;
        } latest[32];
        uint64_t count;
    } spare;
    struct sight_pauses {
        struct sight_pause {
            uint64_t from_ns, until_ns;
        } latest[4];
        uint64_t count, total_ns;
        uint64_t slept_ns, starved_ns, read_ns; // of the collector's own thread
    } pauses;
    struct {
        struct sight_vm_threads threads;
        uint64_t time_ns;
    } listed;
    struct sight_gvl_reading {
        struct sight_vm_gvl state;
        uintptr_t ractor;    // whose it is; 0 when it has not been read in this poll
        uint64_t changed_ns; // when a poll last found any thread changed
        uint32_t turns[2];   // the next slots to inspect, among moving and parked threads
    } gvl;
    struct sight_holder_history {
        uint64_t count;
        struct sight_holder_sighting sightings[SIGHT_SIGHTINGS_MAX];
        struct sight_gvl_holder found[SIGHT_SIGHTINGS_MAX];
    } holders;
};

// Context: any thread.
static inline void sight_collector_lock(struct sight_collector *collector)
{
    pthread_mutex_lock(&collector->lock);
}

static inline void sight_collector_unlock(struct sight_collector *collector)
{
    pthread_mutex_unlock(&collector->lock);
}

// Context: gvl, without the lock. NULL when out of memory.
struct sight_collector *sight_collector_create(struct sight_names *names,
                                               const struct sight_state_source *states,
                                               const struct sight_stack_source *stacks);
bool sight_collector_start(struct sight_collector *collector, struct sight_error *err);
void sight_collector_stop(struct sight_collector *collector);
// Once it has no session left, and its thread has stopped or has stayed behind in a fork.
void sight_collector_destroy(struct sight_collector *collector);

// Brings timers and polls into line with the sessions, and gives their merged options.
struct sight_options sight_collector_configure(struct sight_collector *collector);
// Hands all that has happened until `now_ns` to the sessions. At a `boundary`, nothing is held back.
void sight_collector_settle(struct sight_collector *collector, uint64_t now_ns, bool boundary);
// Starts the catalog afresh when it has grown large. Due right after every session has been flushed.
void sight_collector_limit_memory(struct sight_collector *collector);
// Puts the next flush off, so that what has just been written is the last of a process that is about to end.
void sight_collector_delay_flush(struct sight_collector *collector, uint64_t now_ns);
