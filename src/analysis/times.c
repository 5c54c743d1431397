#include "analysis/view.h"

// A thread that is busy for less of its time is idle.
static const double BUSY_SHARE = 0.05;

void sight_times_add(struct sight_times *sum, const struct sight_times *more)
{
    sum->cpu_ns += more->cpu_ns;
    sum->ruby_cpu_ns += more->ruby_cpu_ns;
    sum->gc_cpu_ns += more->gc_cpu_ns;
    sum->waits += more->waits;
    sum->gvl_waits += more->gvl_waits;
    sum->samples += more->samples;
    for (size_t state = 0; state < SIGHT_STATES; state++)
        sum->states_ns[state] += more->states_ns[state];
}

void sight_times_add_slice(struct sight_times *times, const struct sight_slice *slice)
{
    times->cpu_ns += slice->weight;
    times->ruby_cpu_ns += slice->state == SIGHT_STATE_RUBY ? slice->weight : 0;
    times->gc_cpu_ns += slice->state == SIGHT_STATE_GC ? slice->weight : 0;
    times->states_ns[slice->state] += slice->duration_ns;
    times->samples += slice->samples;
    if (slice->event->activity == SIGHT_ACTIVITY_BLOCKED)
        times->waits += slice->count;
    else if (slice->event->activity == SIGHT_ACTIVITY_READY)
        times->gvl_waits += slice->count;
}

uint64_t sight_times_wall_ns(const struct sight_times *times)
{
    uint64_t sum = 0;
    for (size_t state = 0; state < SIGHT_STATES; state++)
        sum += times->states_ns[state];
    return sum;
}

uint64_t sight_times_busy_ns(const struct sight_times *times)
{
    return sight_times_wall_ns(times) - times->states_ns[SIGHT_STATE_IDLE] -
           times->states_ns[SIGHT_STATE_UNKNOWN];
}

bool sight_times_are_idle(const struct sight_times *times)
{
    uint64_t busy_ns = sight_times_busy_ns(times);
    return (double)SIGHT_MAX(busy_ns, times->cpu_ns) <= BUSY_SHARE * (double)sight_times_wall_ns(times);
}
