// Says which events may be summed into one. Those of one stratum may, so whatever tells strata apart has
// exact totals.
#pragma once

#include "analysis/code.h"
#include "profile/profile.h"

// How much tells strata apart, beyond the step of time, the kind of event and the state. Each keeps less.
// Stored in recordings.
enum sight_exactness {
    SIGHT_EXACT_STACKS,          // threads, labels, statements and stacks
    SIGHT_EXACT_THREADS,         // of stacks, only those of statements
    SIGHT_EXACT_THREAD_TIME,     // requests and statements by no thread or process; no classes of objects
    SIGHT_EXACT_POOLS,           // time by the thread's pool and process
    SIGHT_EXACT_ENDPOINTS,       // of labels, only the endpoint; no pools, and no stacks of statements
    SIGHT_EXACT_ENDPOINT_TOTALS, // no processes, and no texts of statements
    SIGHT_EXACT_TOTALS,          // no labels
    SIGHT_EXACTNESSES,
};

struct sight_grain {
    unsigned step; // an index for sight_step_ns
    enum sight_exactness exactness;
};

// Labels that reports are asked for, each "KEY=VALUE". They always tell strata apart.
struct sight_kept_labels {
    const char *const *items;
    size_t count;
};

struct sight_strata {
    struct sight_profile *profile;
    struct sight_kept_labels kept;
    struct sight_code_index code;
    sight_id *pools;         // by thread
    sight_id *plain_labels;  // by label set: without the ids of traces and GC cycles
    sight_id *coarse_labels; // by plain label set: its endpoint and kept labels alone
    sight_id *kept_labels;   // by plain label set: its kept labels alone
    sight_id request, gc;    // strings
    struct sight_table table;
};

// Covers what the profile has now. False when out of memory; deinit is due either way.
bool sight_strata_init(struct sight_strata *strata, struct sight_profile *profile,
                       struct sight_kept_labels kept);
void sight_strata_deinit(struct sight_strata *strata);
// Numbers strata from 1 in `table`, as they are met; 0 when out of memory. The event must have a step, and
// plain labels.
sight_id sight_stratum_of(struct sight_strata *strata, const struct sight_event *event,
                          struct sight_grain grain);

static inline bool sight_kind_is_of_bytes(enum sight_event_kind kind)
{
    return kind == SIGHT_EVENT_ALLOCATION || kind == SIGHT_EVENT_PAGING;
}

// What an event's chance of standing for its stratum is in proportion to.
double sight_event_size(const struct sight_event *event);
