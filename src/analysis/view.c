#include "analysis/view.h"

#include <fnmatch.h>
#include <math.h>
#include <string.h>

#include "analysis/lookup.h"
#include "analysis/thread_names.h"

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

static void survey_events(struct sight_view *view)
{
    for (sight_id id = 0; id <= view->profile->processes.last; id++)
        view->census_ns[id] = view->walk_ns[id] = NO_CENSUS;
    SIGHT_EACH (event, &view->profile->events) {
        view->kind_counts[event->kind]++;
        uint64_t *last =
            &(event->kind == SIGHT_EVENT_HOLDER ? view->walk_ns : view->census_ns)[event->process];
        if ((event->kind == SIGHT_EVENT_HEAP || event->kind == SIGHT_EVENT_HOLDER) &&
            event->time_ns < view->cut_ns && (*last == NO_CENSUS || event->time_ns > *last))
            *last = event->time_ns;
    }
}

// An event that stands for many short spells lies only near them, so more of a thread's time can fall into a
// window than fits. In a sum or an import, one thread may stand for several, and all of its time is kept.
static bool fit_threads(struct sight_view *view)
{
    const struct sight_profile *profile = view->profile;
    double *wall_ns = calloc((size_t)profile->threads.last + 1, sizeof *wall_ns);
    if (!wall_ns)
        return false;
    SIGHT_EACH (event, &profile->events) {
        struct sight_slice slice = { .event = event,
                                     .time_ns = event->time_ns,
                                     .duration_ns = event->duration_ns };
        if (event->kind == SIGHT_EVENT_TIME && sight_slice_clip(&slice, view->options.from_ns, view->cut_ns))
            wall_ns[event->thread] += event->step ? -INFINITY : (double)slice.duration_ns;
    }
    double window_ns = (double)(view->to_ns - view->from_ns);
    bool any = false;
    for (sight_id id = 1; id <= profile->threads.last; id++) {
        const char *engine =
            sight_process_property(profile, sight_thread_at(profile, id)->process, SIGHT_PROPERTY_ENGINE);
        bool overflows = wall_ns[id] > window_ns && *engine && strcmp(engine, "import") != 0;
        wall_ns[id] = overflows ? 1 - window_ns / wall_ns[id] : 0;
        any |= overflows;
    }
    view->squeezes = any ? wall_ns : NULL;
    if (!any)
        free(wall_ns);
    return true;
}

static void apply_filters(struct sight_view *view)
{
    select_threads(view);
    select_labels(view);
    for (struct sight_slice slice = { 0 }; sight_view_next_of(view, SIGHT_EVENT_TIME, &slice);) {
        sight_times_add_slice(&view->threads[slice.thread].times, &slice);
        view->has_work |= slice.event->labels != 0;
    }
    for (sight_id id = 1; id <= view->profile->threads.last; id++) {
        sight_times_add(&view->times, &view->threads[id].times);
        view->has_work |= !sight_times_are_idle(&view->threads[id].times);
    }
}

// Finds the method that the options name, and the stacks that go through it.
static bool select_method(struct sight_view *view, struct sight_error *err)
{
    const struct sight_catalog *catalog = &view->profile->catalog;
    if (!sight_find_method(&view->code, view->options.method, &view->method, err))
        return false;
    view->under_method = calloc((size_t)catalog->stacks.last + 1, sizeof *view->under_method);
    if (!view->under_method)
        return sight_fail_memory(err);
    for (sight_id id = 1; id <= catalog->stacks.last; id++)
        view->under_method[id] =
            view->under_method[sight_stack_at(catalog, id).parent] || sight_ends_in_method(view, id);
    return true;
}

// What an import has stands in for the time that was asked for.
static enum sight_metric metric_without_time(const struct sight_view *view)
{
    if (view->kind_counts[SIGHT_EVENT_SAMPLES])
        return SIGHT_METRIC_SAMPLES;
    if (sight_view_is_of_dumps(view))
        return SIGHT_METRIC_RETAINED_BYTES;
    bool imported = view->profile->processes.last && sight_process_is_imported(view->profile, 1);
    if (imported && view->kind_counts[SIGHT_EVENT_HEAP])
        return SIGHT_METRIC_HEAP_BYTES;
    return imported && view->kind_counts[SIGHT_EVENT_ALLOCATION] ? SIGHT_METRIC_ALLOC_BYTES
                                                                 : view->options.metric;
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
        .cut_ns = to_ns < profile->duration_ns ? to_ns : UINT64_MAX,
        .unsampled = sight_intern_stack(catalog, 0, sight_intern_marker(catalog, SIGHT_MARKER_UNSAMPLED)),
        .threads = calloc((size_t)profile->threads.last + 1, sizeof *view->threads),
        .selected_labels = calloc((size_t)catalog->labels.last + 1, sizeof *view->selected_labels),
        .census_ns = calloc((size_t)profile->processes.last + 1, sizeof *view->census_ns),
        .walk_ns = calloc((size_t)profile->processes.last + 1, sizeof *view->walk_ns),
    };
    if (!view->threads || !view->selected_labels || !view->census_ns || !view->walk_ns ||
        !sight_code_index_init(&view->code, profile, &options->code) || !sight_name_threads(view, profile) ||
        sight_catalog_failed(catalog))
        return sight_fail_memory(err);
    if (options->method && !select_method(view, err))
        return false;
    if (!fit_threads(view))
        return sight_fail_memory(err);
    survey_events(view);
    if (options->metric <= SIGHT_METRIC_WALL && !view->kind_counts[SIGHT_EVENT_TIME])
        view->options.metric = metric_without_time(view);
    apply_filters(view);
    return true;
}

void sight_view_deinit(struct sight_view *view)
{
    sight_code_index_deinit(&view->code);
    free(view->threads);
    free(view->selected_labels);
    free(view->squeezes);
    free(view->census_ns);
    free(view->walk_ns);
    free(view->under_method);
    *view = (struct sight_view){ 0 };
}

bool sight_wider_view_init(struct sight_view *wider, const struct sight_view *view,
                           enum sight_widening widening)
{
    const struct sight_profile *profile = view->profile;
    *wider = *view;
    wider->options.states = 0;
    if (widening == SIGHT_WIDEN_TO_PROCESSES) {
        wider->options.thread_glob = NULL;
        wider->options.method = NULL;
        wider->options.label_count = 0;
    }
    wider->times = (struct sight_times){ 0 };
    wider->threads = calloc((size_t)profile->threads.last + 1, sizeof *wider->threads);
    wider->selected_labels = calloc((size_t)profile->catalog.labels.last + 1, sizeof *wider->selected_labels);
    if (!wider->threads || !wider->selected_labels)
        return false;
    for (sight_id id = 0; id <= profile->threads.last; id++)
        wider->threads[id] =
            (struct sight_view_thread){ .name = view->threads[id].name, .family = view->threads[id].family };
    apply_filters(wider);
    return true;
}

void sight_wider_view_deinit(struct sight_view *wider)
{
    free(wider->threads);
    free(wider->selected_labels);
    *wider = (struct sight_view){ 0 };
}

uint64_t sight_view_process_ns(const struct sight_view *view, sight_id process)
{
    const struct sight_process *row = sight_process_at(view->profile, process);
    uint64_t from_ns = SIGHT_MAX(row->started_ns, view->from_ns);
    uint64_t to_ns = SIGHT_MIN(row->ended_ns, view->to_ns);
    return SIGHT_EXCESS(to_ns, from_ns);
}

bool sight_view_has_metric(const struct sight_view *view, enum sight_metric metric)
{
    const char *flag = sight_metrics[metric].flag;
    for (sight_id id = 1; flag && id <= view->profile->processes.last; id++) {
        if (strstr(sight_process_property(view->profile, id, SIGHT_PROPERTY_FEATURES), flag + strlen("--")))
            return true;
    }
    return view->kind_counts[sight_metrics[metric].kind] > 0;
}

bool sight_view_is_of_dumps(const struct sight_view *view)
{
    return view->kind_counts[SIGHT_EVENT_HOLDER] && !view->profile->threads.last;
}

bool sight_view_is_filtered(const struct sight_view *view)
{
    const struct sight_view_options *options = &view->options;
    return options->method || options->thread_glob || options->pid || options->states ||
           options->label_count || options->from_ns || options->to_ns;
}
