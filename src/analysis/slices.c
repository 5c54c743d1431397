// Goes through the events of a view, cut to its window.
#include <string.h>

#include "analysis/view.h"

enum {
    STREAM_AHEAD = 96 // events; the processor's own prefetching stops at each page
};

// Rounds at both edges, so that adjacent windows add up to the whole.
static uint64_t portion(uint64_t amount, double from, double to)
{
    double end = (double)amount * to + 0.5;
    double start = (double)amount * from + 0.5;
    return (to < 1 && end < (double)amount ? (uint64_t)end : amount) -
           (start < (double)amount ? (uint64_t)start : amount);
}

bool sight_slice_clip(struct sight_slice *slice, uint64_t from_ns, uint64_t to_ns)
{
    uint64_t start = slice->time_ns;
    uint64_t length = slice->event->kind == SIGHT_EVENT_HEAP || slice->event->step ? 0 : slice->duration_ns;
    uint64_t end = length > UINT64_MAX - start ? UINT64_MAX : start + length;
    uint64_t from = SIGHT_MAX(start, from_ns);
    uint64_t to = SIGHT_MIN(end, to_ns);
    if (from == start && to == end)
        return start < to_ns;
    if (from >= to)
        return false;
    double head = (double)(from - start) / (double)length;
    double tail = (double)(to - start) / (double)length;
    slice->time_ns = from;
    slice->duration_ns = to - from;
    slice->weight = portion(slice->weight, head, tail);
    slice->count = (uint32_t)portion(slice->count, head, tail);
    slice->samples = (uint32_t)portion(slice->samples, head, tail);
    return true;
}

bool sight_view_has_process(const struct sight_view *view, sight_id process)
{
    return !view->options.pid ||
           (process && sight_process_at(view->profile, process)->pid == view->options.pid);
}

static bool cut(const struct sight_view *view, const struct sight_event *event, sight_id thread,
                sight_id stack, struct sight_slice *slice)
{
    if (!thread && !sight_view_has_process(view, event->process))
        return false;
    if (event->kind != SIGHT_EVENT_COUNTER &&
        (!view->threads[thread].selected || !view->selected_labels[event->labels] ||
         (view->options.method && !view->under_method[stack])))
        return false;
    *slice = (struct sight_slice){
        .event = event,
        .time_ns = event->time_ns,
        .duration_ns = event->duration_ns,
        .weight = event->weight,
        .count = event->count,
        .samples = event->samples,
        .state = SIGHT_STATE_UNKNOWN,
        .thread = thread,
        .stack = stack ? stack : view->unsampled,
        .next = slice->next,
    };
    if (event->kind == SIGHT_EVENT_TIME || event->kind == SIGHT_EVENT_SPELL ||
        event->kind == SIGHT_EVENT_CRASH) {
        slice->state = sight_state_of(&view->code, event, &slice->reason);
        if (view->options.states && !(view->options.states & 1U << slice->state))
            return false;
    }
    if (!sight_slice_clip(slice, view->options.from_ns, view->cut_ns))
        return false;
    if (view->squeezes && event->kind == SIGHT_EVENT_TIME && view->squeezes[event->thread] > 0)
        slice->duration_ns = (uint64_t)((double)slice->duration_ns * (1 - view->squeezes[event->thread]));
    return true;
}

static const struct sight_event *take_event(const struct sight_view *view, struct sight_slice *slice)
{
    const struct sight_event *event = &view->profile->events.items[slice->next++];
    if (slice->next + STREAM_AHEAD < view->profile->events.count) {
        __builtin_prefetch(&event[STREAM_AHEAD]);
        __builtin_prefetch(&event[STREAM_AHEAD].stack);
        // Only a blocked thread's state depends on its stack. No branch here: it could not be predicted.
        const struct sight_event *ahead = sight_view_ahead(view, slice);
        size_t stack = (size_t)ahead->stack * (ahead->activity == SIGHT_ACTIVITY_BLOCKED);
        __builtin_prefetch(&view->code.stacks[stack].state);
    }
    return event;
}

bool sight_view_next(const struct sight_view *view, struct sight_slice *slice)
{
    while (slice->next < view->profile->events.count) {
        const struct sight_event *event = take_event(view, slice);
        if (cut(view, event, event->thread, event->stack, slice))
            return true;
    }
    return false;
}

bool sight_view_next_of(const struct sight_view *view, enum sight_event_kind kind, struct sight_slice *slice)
{
    while (view->kind_counts[kind] && slice->next < view->profile->events.count) {
        const struct sight_event *event = take_event(view, slice);
        if (event->kind == kind && cut(view, event, event->thread, event->stack, slice))
            return true;
    }
    return false;
}

static bool adds_to(const struct sight_view *view, const struct sight_event *event, enum sight_metric metric)
{
    if (event->kind != sight_metrics[metric].kind)
        return false;
    switch (metric) {
    case SIGHT_METRIC_GC:
        return event->activity == SIGHT_ACTIVITY_GC;
    case SIGHT_METRIC_GVL_WAIT:
    case SIGHT_METRIC_GVL_CAUSED:
        return event->activity == SIGHT_ACTIVITY_READY;
    case SIGHT_METRIC_WAITS:
        return event->activity == SIGHT_ACTIVITY_BLOCKED;
    case SIGHT_METRIC_RETAINED_BYTES:
        return event->time_ns == view->walk_ns[event->process];
    default:
        return event->kind != SIGHT_EVENT_HEAP || event->time_ns == view->census_ns[event->process];
    }
}

uint64_t sight_slice_value(const struct sight_view *view, const struct sight_slice *slice,
                           enum sight_metric metric)
{
    if (!adds_to(view, slice->event, metric))
        return 0;
    enum sight_unit unit = sight_metrics[metric].unit;
    if (metric == SIGHT_METRIC_CPU || metric == SIGHT_METRIC_SAMPLES || unit == SIGHT_UNIT_BYTES)
        return slice->weight;
    return unit == SIGHT_UNIT_COUNT ? slice->count : slice->duration_ns;
}

bool sight_view_next_value(const struct sight_view *view, enum sight_metric metric, struct sight_slice *slice)
{
    bool caused = metric == SIGHT_METRIC_GVL_CAUSED;
    while (view->kind_counts[sight_metrics[metric].kind] && slice->next < view->profile->events.count) {
        const struct sight_event *event = take_event(view, slice);
        if (!adds_to(view, event, metric) || !cut(view, event, caused ? event->cause_thread : event->thread,
                                                  caused ? event->cause_stack : event->stack, slice))
            continue;
        slice->value = sight_slice_value(view, slice, metric);
        if (slice->value)
            return true;
    }
    return false;
}

bool sight_is_span(const struct sight_view *view, const struct sight_slice *slice, const char *name)
{
    return slice->event->kind == SIGHT_EVENT_SPAN &&
           strcmp(sight_string(&view->profile->catalog, slice->event->name), name) == 0;
}
