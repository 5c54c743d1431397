// Counts events into pulses: what each endpoint's requests cost, step by step.
#pragma once

#include "analysis/code.h"
#include "profile/pulse.h"

// What a share of a thread's time adds to the cost of a request: its CPU time, and its waits for I/O or in
// sleep. Waits for the GVL, a lock or a CPU are left out, since more traffic alone makes those longer.
uint64_t sight_request_cost_ns(enum sight_state state, uint64_t cpu_ns, uint64_t duration_ns);

// By label set, its endpoint. The caller frees it; NULL when out of memory.
sight_id *sight_find_endpoints(const struct sight_catalog *catalog);

struct sight_pulse_counter {
    const struct sight_code_index *code;
    const sight_id *endpoints; // by label set
    struct sight_table *pulses;
    unsigned step;
    uint64_t epoch_offset_ns; // of the events' times
};

// Ignores a summed event, whose parts were counted before it was made.
void sight_pulses_count(const struct sight_pulse_counter *counter, const struct sight_event *event);
// Makes the steps longer, from `*step` up to `longest`, until at most `most` pulses are left. False when out
// of memory.
bool sight_pulses_coarsen(struct sight_table *pulses, unsigned *step, unsigned longest, size_t most);
