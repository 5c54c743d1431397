// A view's slices by thread and in the order of time, and what else the exports with a time axis share.
#pragma once

#include "analysis/view.h"

struct sight_slices {
    struct sight_slice *items;
    size_t count;
};

struct sight_timeline {
    struct sight_slices all;
    size_t *starts; // by thread, and one more: where its slices begin
};

// The kinds of event that have a place on a time axis.
enum {
    SIGHT_KINDS_IN_TIME = 1 << SIGHT_EVENT_TIME | 1 << SIGHT_EVENT_SPELL | 1 << SIGHT_EVENT_SPAN |
                          1 << SIGHT_EVENT_COUNTER | 1 << SIGHT_EVENT_FIBER_WAIT | 1 << SIGHT_EVENT_CRASH
};

// Those that add to the view's metric. Deinit is due either way.
bool sight_timeline_init_values(struct sight_timeline *timeline, const struct sight_view *view);
// Those of the event kinds whose bits are set. Deinit is due either way.
bool sight_timeline_init(struct sight_timeline *timeline, const struct sight_view *view, uint32_t kinds);
void sight_timeline_deinit(struct sight_timeline *timeline);

// Thread 0 has the counters, and what is charged to no known thread.
static inline struct sight_slices sight_timeline_thread(const struct sight_timeline *timeline,
                                                        sight_id thread)
{
    return (struct sight_slices){ timeline->all.items + timeline->starts[thread],
                                  timeline->starts[thread + 1] - timeline->starts[thread] };
}

// The event of a slice that a loop over the timeline comes to soon, to prefetch what is known of its stacks.
static inline const struct sight_event *sight_timeline_ahead(const struct sight_timeline *timeline,
                                                             const struct sight_slice *slice)
{
    enum {
        NEAR = 8,
        FAR = 16
    };
    if (timeline->all.items + timeline->all.count - slice <= FAR)
        return slice->event;
    __builtin_prefetch(&slice[FAR].event->stack);
    __builtin_prefetch(&slice[FAR].event->kind);
    return slice[NEAR].event;
}

// Which kind of event tells a thread's states best: the exact spells of --timeline, or else its time.
enum sight_event_kind sight_state_source(struct sight_slices slices);
// Such as "gvl", or "idle: sleep".
struct sight_state_title {
    char text[32];
};
struct sight_state_title sight_state_title(enum sight_state state, enum sight_reason reason);

// Of the highest rate that a process asked for; 0 when none is known.
uint64_t sight_sampling_interval_ns(const struct sight_profile *profile);

// Viewers tell processes and threads apart by pid and tid, which may be unknown, reused, or shared by M:N
// threads. These are the real ones where they are unique, and else lie above any that Linux gives.
struct sight_task_ids {
    uint32_t *pids; // by process
    uint32_t *tids; // by thread
};

// False when out of memory; deinit is then still due.
bool sight_task_ids_init(struct sight_task_ids *ids, const struct sight_profile *profile);
void sight_task_ids_deinit(struct sight_task_ids *ids);
// Its title, or "ruby".
const char *sight_process_caption(const struct sight_profile *profile, sight_id process);
