// What an endpoint's requests cost in one short step of time. A profile whose events are summed by long steps
// keeps these beside them, so that it can still say in which minute a cost changed. They add to no metric.
#pragma once

#include "base/table.h"
#include "profile/step.h"

struct sight_pulse {
    uint64_t epoch_ns; // the step's start
    sight_id endpoint; // a string
    uint32_t step;     // an index for sight_step_ns
    uint64_t requests;
    uint64_t cost_ns; // as sight_request_cost_ns counts it
};

#define SIGHT_PULSES SIGHT_TABLE(struct sight_pulse, offsetof(struct sight_pulse, requests))

// The same pulse as part of a step that is at least that long.
static inline struct sight_pulse sight_pulse_in_step(struct sight_pulse pulse, unsigned step)
{
    pulse.step = pulse.step > step ? pulse.step : step;
    pulse.epoch_ns = sight_step_start_ns(pulse.step, pulse.epoch_ns);
    return pulse;
}

// Running out of memory shows in `pulses->failed`.
static inline void sight_pulses_add(struct sight_table *pulses, struct sight_pulse more)
{
    struct sight_pulse *sum = sight_table_upsert(pulses, &more);
    if (sum) {
        sum->requests += more.requests;
        sum->cost_ns += more.cost_ns;
    }
}
