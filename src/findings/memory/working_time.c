#include "findings/memory/working_time.h"

#include "base/clock.h"

static const uint64_t SHORTEST_BOOT_NS = SIGHT_SECOND / 2;
static const double IDLE_SHARE = 0.005; // of a server's allocations, at each end

// The boot ends with the longest require, unless the program does all its work in that.
static void note_span(const struct sight_view *view, const struct sight_slice *slice,
                      struct sight_working_time *time, uint64_t *longest_ns)
{
    uint64_t end_ns = slice->time_ns + slice->duration_ns;
    time->serves |= sight_is_span(view, slice, SIGHT_SPAN_REQUEST);
    if (slice->duration_ns < SIGHT_MAX(*longest_ns, SHORTEST_BOOT_NS) || slice->count != 1 ||
        !sight_is_span(view, slice, SIGHT_SPAN_REQUIRE))
        return;
    // A sum has the time of its middle.
    end_ns -= slice->event->step ? slice->duration_ns / 2 : 0;
    if (end_ns + 2 * SIGHT_SECOND < time->to_ns && slice->time_ns < time->start_ns + slice->duration_ns) {
        *longest_ns = slice->duration_ns;
        time->from_ns = end_ns;
    }
}

static void add_allocations(struct sight_working_time *time, const struct sight_slice *slice)
{
    uint64_t step =
        SIGHT_EXCESS(slice->time_ns + slice->duration_ns / 2, time->start_ns) / SIGHT_MAX(time->step_ns, 1);
    time->allocated[SIGHT_MIN(step + 1, (uint64_t)SIGHT_WORK_STEPS)] += slice->count;
}

static void trim_idle_ends(struct sight_working_time *time)
{
    double first = sight_work_done(time, time->from_ns);
    double last = time->allocated[SIGHT_WORK_STEPS];
    double idle = (last - first) * IDLE_SHARE;
    for (size_t step = 0; step <= SIGHT_WORK_STEPS && idle > 0; step++) {
        uint64_t at_ns = time->start_ns + step * time->step_ns;
        if (time->allocated[step] <= first + idle)
            time->from_ns = SIGHT_MAX(time->from_ns, at_ns);
        else if (time->allocated[step] >= last - idle)
            time->to_ns = SIGHT_MIN(time->to_ns, at_ns);
    }
}

struct sight_working_time *sight_working_times(const struct sight_view *view)
{
    sight_id last = view->profile->processes.last;
    struct sight_working_time *times = calloc((size_t)last + 1, sizeof *times);
    uint64_t *boots_ns = calloc((size_t)last + 1, sizeof *boots_ns);
    if (!times || !boots_ns) {
        free(times);
        free(boots_ns);
        return NULL;
    }
    for (sight_id id = 0; id <= last; id++) {
        times[id].from_ns = times[id].start_ns =
            id ? SIGHT_MAX(sight_process_at(view->profile, id)->started_ns, view->from_ns) : 0;
        times[id].to_ns = times[id].from_ns + (id ? sight_view_process_ns(view, id) : 0);
        times[id].step_ns = (times[id].to_ns - times[id].from_ns) / SIGHT_WORK_STEPS + 1;
    }
    for (struct sight_slice slice = { 0 }; sight_view_next(view, &slice);) {
        sight_id process = slice.event->process;
        if (slice.event->kind == SIGHT_EVENT_SPAN)
            note_span(view, &slice, &times[process], &boots_ns[process]);
        else if (slice.event->kind == SIGHT_EVENT_ALLOCATION)
            add_allocations(&times[process], &slice);
        else if (slice.event->kind == SIGHT_EVENT_TIME)
            times[process].serves |= view->code.stacks[slice.stack].awaits_work;
    }
    for (struct sight_working_time *time = times + 1; time <= times + last; time++) {
        for (size_t step = 1; step <= SIGHT_WORK_STEPS; step++)
            time->allocated[step] += time->allocated[step - 1];
        time->serves &= time->allocated[SIGHT_WORK_STEPS] > 0;
        if (time->serves)
            trim_idle_ends(time);
    }
    free(boots_ns);
    return times;
}

double sight_work_done(const struct sight_working_time *time, uint64_t at_ns)
{
    double steps = (double)SIGHT_EXCESS(at_ns, time->start_ns) / (double)time->step_ns;
    if (!time->serves || steps >= SIGHT_WORK_STEPS)
        return time->serves ? time->allocated[SIGHT_WORK_STEPS] : steps;
    const double *before = &time->allocated[(size_t)steps];
    return before[0] + (steps - (double)(size_t)steps) * (before[1] - before[0]);
}
