// A profile as the user asked to see it: filtered, with a metric chosen, in the words of the reports.
#pragma once

#include "base/error.h"
#include "profile/profile.h"

enum sight_state {
    SIGHT_STATE_RUBY,
    SIGHT_STATE_NATIVE,
    SIGHT_STATE_GC,
    SIGHT_STATE_GVL,
    SIGHT_STATE_LOCK,
    SIGHT_STATE_IO,
    SIGHT_STATE_IDLE,
    SIGHT_STATE_UNKNOWN,
    SIGHT_STATES,
};

enum sight_metric {
    SIGHT_METRIC_CPU,
    SIGHT_METRIC_WALL,
    SIGHT_METRIC_GC,
    SIGHT_METRIC_GVL_WAIT,
    SIGHT_METRIC_GVL_CAUSED,
    SIGHT_METRIC_FIBER_WAIT,
    SIGHT_METRIC_WAITS,
    SIGHT_METRIC_ALLOC_OBJECTS,
    SIGHT_METRIC_ALLOC_BYTES,
    SIGHT_METRIC_HEAP_OBJECTS,
    SIGHT_METRIC_HEAP_BYTES,
    SIGHT_METRICS,
};

// All zeros asks for everything, by CPU.
struct sight_view_options {
    enum sight_metric metric;
    bool lines;
    const char *method;
    const char *thread_glob;
    uint64_t pid;
    uint32_t states;           // a bit for each state to keep
    const char *const *labels; // each "KEY=VALUE"
    size_t label_count;
    uint64_t from_ns, to_ns;
};

struct sight_view {
    const struct sight_profile *profile;
    struct sight_view_options options;
};

// Borrows the profile and the options' strings. Deinit is due either way.
bool sight_view_init(struct sight_view *view, const struct sight_profile *profile,
                     const struct sight_view_options *options, struct sight_error *err);
void sight_view_deinit(struct sight_view *view);
