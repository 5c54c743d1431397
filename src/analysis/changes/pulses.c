#include "analysis/changes/pulses.h"

#include <string.h>

#include "analysis/labels.h"
#include "profile/step.h"

uint64_t sight_request_cost_ns(enum sight_state state, uint64_t cpu_ns, uint64_t duration_ns)
{
    return state == SIGHT_STATE_IO || state == SIGHT_STATE_IDLE ? duration_ns : cpu_ns;
}

sight_id *sight_find_endpoints(const struct sight_catalog *catalog)
{
    sight_id *endpoints = calloc((size_t)catalog->labels.last + 1, sizeof *endpoints);
    for (sight_id id = 1; endpoints && id <= catalog->labels.last; id++)
        endpoints[id] = sight_endpoint_of(catalog, id);
    return endpoints;
}

void sight_pulses_count(const struct sight_pulse_counter *counter, const struct sight_event *event)
{
    struct sight_pulse pulse = { .endpoint = counter->endpoints[event->labels], .step = counter->step };
    if (event->step || !pulse.endpoint)
        return;
    if (event->kind == SIGHT_EVENT_TIME)
        pulse.cost_ns = sight_request_cost_ns(sight_state_of(counter->code, event, NULL), event->weight,
                                              event->duration_ns);
    else if (event->kind == SIGHT_EVENT_SPAN && !event->stack &&
             strcmp(sight_string(counter->code->catalog, event->name), SIGHT_SPAN_REQUEST) == 0)
        pulse.requests = event->count;
    pulse.epoch_ns = sight_step_start_ns(counter->step,
                                         counter->epoch_offset_ns + event->time_ns + event->duration_ns / 2);
    if (pulse.cost_ns || pulse.requests)
        sight_pulses_add(counter->pulses, pulse);
}

bool sight_pulses_coarsen(struct sight_table *pulses, unsigned *step, unsigned longest, size_t most)
{
    while (!pulses->failed && pulses->last > most && *step < longest) {
        struct sight_table coarser = SIGHT_PULSES;
        ++*step;
        for (sight_id id = 1; id <= pulses->last; id++)
            sight_pulses_add(&coarser, sight_pulse_in_step(
                                           *(const struct sight_pulse *)sight_table_row(pulses, id), *step));
        sight_table_deinit(pulses);
        *pulses = coarser;
    }
    return !pulses->failed;
}
