// Finds when the cost of an endpoint's requests rose, and stayed there for a while.
#pragma once

#include "analysis/view.h"

// Times are those of the view's profile.
struct sight_cost_step {
    sight_id endpoint; // a string
    uint64_t before_ns, at_ns,
        until_ns;   // the earlier level began at `before_ns`, and the later ended at `until_ns`
    bool fell_back; // at `until_ns`; else it rose again, or the window ended
    double cost_before_ns, cost_after_ns; // of one request, as sight_request_cost_ns counts it
    uint64_t requests_before, requests_after;
};

struct sight_cost_steps {
    struct sight_cost_step *items; // the dearest first
    size_t count, capacity;
};

// Sees all of the window, whatever the other filters. The caller frees `items` either way. False when out of
// memory.
bool sight_cost_steps_init(struct sight_cost_steps *steps, const struct sight_view *view);
// Adds the window's pulses to a table of SIGHT_PULSES, also whatever the other filters. False when out of
// memory.
bool sight_view_pulses(const struct sight_view *view, struct sight_table *pulses);
