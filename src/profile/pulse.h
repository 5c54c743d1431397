// What an endpoint's requests cost in one short step of time. A profile whose events are summed by long steps
// keeps these beside them, so that it can still say in which minute a cost changed. They add to no metric.
#pragma once

#include "base/table.h"

struct sight_pulse {
    uint64_t epoch_ns; // the step's start
    sight_id endpoint; // a string
    uint32_t step;     // an index for sight_step_ns
    uint64_t requests;
    uint64_t cost_ns; // as sight_request_cost_ns counts it
};

#define SIGHT_PULSES SIGHT_TABLE(struct sight_pulse, offsetof(struct sight_pulse, requests))

// Running out of memory shows in `pulses->failed`.
static inline void sight_pulses_add(struct sight_table *pulses, struct sight_pulse more)
{
    struct sight_pulse *sum = sight_table_upsert(pulses, &more);
    if (sum) {
        sum->requests += more.requests;
        sum->cost_ns += more.cost_ns;
    }
}
