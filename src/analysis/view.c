#include "analysis/view.h"

#include <fnmatch.h>
#include <string.h>

#include "analysis/focus.h"
#include "analysis/thread_names.h"

enum {
    STREAM_AHEAD = 96 // events; the processor's own prefetching stops at each page
};

static const uint64_t NO_CENSUS = UINT64_MAX;

static void select_threads(struct sight_view *view)
{
    const char *glob = view->options.thread_glob;
    view->threads[0].selected = !glob;
    for (sight_id id = 1; id <= view->profile->threads.last; id++) {
        const struct sight_thread *thread = sight_thread_at(view->profile, id);
        const char *name = view->threads[id].name;
        view->threads[id].selected = sight_view_has_process(view, thread->process) &&
                                     (!glob || strcmp(glob, name) == 0 || fnmatch(glob, name, 0) == 0 ||
                                      (thread->main && strcmp(glob, "main") == 0));
    }
}

static bool has_label(const struct sight_catalog *catalog, sight_id labels, const char *wanted)
{
    for (; labels; labels = sight_label_at(catalog, labels).parent) {
        struct sight_label label = sight_label_at(catalog, labels);
        const char *key = sight_string(catalog, label.key);
        size_t size = strlen(key);
        if (strncmp(wanted, key, size) == 0 && wanted[size] == '=' &&
            strcmp(wanted + size + 1, sight_string(catalog, label.value)) == 0)
            return true;
    }
    return false;
}

static void select_labels(struct sight_view *view)
{
    const struct sight_catalog *catalog = &view->profile->catalog;
    for (sight_id id = 0; id <= catalog->labels.last; id++) {
        view->selected_labels[id] = true;
        for (size_t i = 0; i < view->options.label_count; i++)
            view->selected_labels[id] &= has_label(catalog, id, view->options.labels[i]);
    }
}

// An open end takes in events that run past the recording's last flush.
static uint64_t window_end_ns(const struct sight_view *view)
{
    return view->to_ns < view->profile->duration_ns ? view->to_ns : UINT64_MAX;
}

static void survey_events(struct sight_view *view)
{
    for (sight_id id = 0; id <= view->profile->processes.last; id++)
        view->census_ns[id] = NO_CENSUS;
    SIGHT_EACH (event, &view->profile->events) {
        view->kind_counts[event->kind]++;
        uint64_t *last = &view->census_ns[event->process];
        if (event->kind == SIGHT_EVENT_HEAP && event->time_ns < window_end_ns(view) &&
            (*last == NO_CENSUS || event->time_ns > *last))
            *last = event->time_ns;
    }
}

bool sight_view_init(struct sight_view *view, struct sight_profile *profile,
                     const struct sight_view_options *options, struct sight_error *err)
{
    struct sight_catalog *catalog = &profile->catalog;
    uint64_t to_ns = options->to_ns ? SIGHT_MIN(options->to_ns, profile->duration_ns) : profile->duration_ns;
    *view = (struct sight_view){
        .profile = profile,
        .options = *options,
        .from_ns = SIGHT_MIN(options->from_ns, to_ns),
        .to_ns = to_ns,
        .unsampled = sight_intern_stack(catalog, 0, sight_intern_marker(catalog, SIGHT_MARKER_UNSAMPLED)),
        .threads = calloc((size_t)profile->threads.last + 1, sizeof *view->threads),
        .selected_labels = calloc((size_t)catalog->labels.last + 1, sizeof *view->selected_labels),
        .census_ns = calloc((size_t)profile->processes.last + 1, sizeof *view->census_ns),
    };
    if (!view->threads || !view->selected_labels || !view->census_ns ||
        !sight_code_index_init(&view->code, catalog) || !sight_name_threads(view, profile) ||
        sight_catalog_failed(catalog))
        return sight_fail_memory(err);
    if (options->method && !sight_select_method(view, err))
        return false;
    select_threads(view);
    select_labels(view);
    survey_events(view);
    for (struct sight_slice slice = { 0 }; sight_view_next_of(view, SIGHT_EVENT_TIME, &slice);)
        sight_times_add_slice(&view->threads[slice.thread].times, &slice);
    for (sight_id id = 1; id <= profile->threads.last; id++)
        sight_times_add(&view->times, &view->threads[id].times);
    return true;
}

void sight_view_deinit(struct sight_view *view)
{
    sight_code_index_deinit(&view->code);
    free(view->threads);
    free(view->selected_labels);
    free(view->census_ns);
    free(view->under_method);
    *view = (struct sight_view){ 0 };
}

bool sight_view_has_process(const struct sight_view *view, sight_id process)
{
    return !view->options.pid ||
           (process && sight_process_at(view->profile, process)->pid == view->options.pid);
}

uint64_t sight_view_process_ns(const struct sight_view *view, sight_id process)
{
    const struct sight_process *row = sight_process_at(view->profile, process);
    uint64_t from_ns = SIGHT_MAX(row->started_ns, view->from_ns);
    uint64_t to_ns = SIGHT_MIN(row->ended_ns, view->to_ns);
    return SIGHT_EXCESS(to_ns, from_ns);
}

static enum sight_event_kind kind_behind(enum sight_metric metric)
{
    return metric >= SIGHT_METRIC_HEAP_OBJECTS    ? SIGHT_EVENT_HEAP
           : metric >= SIGHT_METRIC_ALLOC_OBJECTS ? SIGHT_EVENT_ALLOCATION
           : metric == SIGHT_METRIC_FIBER_WAIT    ? SIGHT_EVENT_FIBER_WAIT
                                                  : SIGHT_EVENT_TIME;
}

bool sight_view_has_metric(const struct sight_view *view, enum sight_metric metric)
{
    const char *flag = sight_metrics[metric].flag;
    for (sight_id id = 1; flag && id <= view->profile->processes.last; id++) {
        if (strstr(sight_process_property(view->profile, id, SIGHT_PROPERTY_FEATURES), flag + strlen("--")))
            return true;
    }
    return view->kind_counts[kind_behind(metric)] > 0;
}

bool sight_view_is_filtered(const struct sight_view *view)
{
    const struct sight_view_options *options = &view->options;
    return options->method || options->thread_glob || options->pid || options->states ||
           options->label_count || options->from_ns || options->to_ns;
}

// Rounds at both edges, so that adjacent windows add up to the whole.
static uint64_t portion(uint64_t amount, double from, double to)
{
    double end = (double)amount * to + 0.5;
    double start = (double)amount * from + 0.5;
    return (to < 1 && end < (double)amount ? (uint64_t)end : amount) -
           (start < (double)amount ? (uint64_t)start : amount);
}

static bool clip(const struct sight_view *view, struct sight_slice *slice)
{
    uint64_t start = slice->time_ns;
    uint64_t length = slice->event->kind == SIGHT_EVENT_HEAP ? 0 : slice->duration_ns;
    uint64_t end = length > UINT64_MAX - start ? UINT64_MAX : start + length;
    uint64_t from = SIGHT_MAX(start, view->options.from_ns);
    uint64_t to = SIGHT_MIN(end, window_end_ns(view));
    if (from == start && to == end)
        return start < window_end_ns(view);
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
    return clip(view, slice);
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
    if (event->kind != kind_behind(metric))
        return false;
    switch (metric) {
    case SIGHT_METRIC_GC:
        return event->activity == SIGHT_ACTIVITY_GC;
    case SIGHT_METRIC_GVL_WAIT:
    case SIGHT_METRIC_GVL_CAUSED:
        return event->activity == SIGHT_ACTIVITY_READY;
    case SIGHT_METRIC_WAITS:
        return event->activity == SIGHT_ACTIVITY_BLOCKED;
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
    if (metric == SIGHT_METRIC_CPU || unit == SIGHT_UNIT_BYTES)
        return slice->weight;
    return unit == SIGHT_UNIT_COUNT ? slice->count : slice->duration_ns;
}

bool sight_view_next_value(const struct sight_view *view, enum sight_metric metric, struct sight_slice *slice)
{
    bool caused = metric == SIGHT_METRIC_GVL_CAUSED;
    while (view->kind_counts[kind_behind(metric)] && slice->next < view->profile->events.count) {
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
