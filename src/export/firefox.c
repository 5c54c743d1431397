// The Firefox Profiler's processed format. Readers upgrade old versions and refuse newer ones, and 55 is the
// last that Perfetto imports too.
#include "export/format.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/sort.h"
#include "export/firefox_tables.h"
#include "export/holders.h"

enum {
    MS_DECIMALS = 6, // of nanoseconds
    PIECES_MAX = 16,
    PHASE_INSTANT = 0,
    PHASE_INTERVAL = 1,
};

struct sample {
    uint64_t time_ns, weight, cpu_ns;
    uint32_t stack;
};

struct writer {
    const struct sight_view *view;
    const struct sight_profile *profile;
    struct sight_json json;
    struct sight_timeline values, events;
    struct sight_holder *holders; // of the events
    struct sight_task_ids ids;
    struct sight_firefox_tables tables;
    SIGHT_ARRAY(struct sample) samples;
    SIGHT_ARRAY(const struct sight_slice *) markers;
    uint32_t *first_threads; // by process: the place of its first thread in the file, from 1
    struct sight_buffer text;
    uint64_t interval_ns;
    bool failed;
};

static void write_schema(struct sight_json *json, const char *name, const char *label, bool in_overview)
{
    static const char *const fields[][3] = { { "holder", "Held by", "string" },
                                             { "holderCode", "Holder's code", "string" },
                                             { "details", "Details", "string" },
                                             { "count", "Count", "integer" },
                                             { "labels", "Labels", "string" } };
    sight_json_object(json, NULL);
    sight_json_string(json, "name", name);
    sight_json_raw(json, "display",
                   in_overview ? "[\"marker-chart\",\"marker-table\",\"timeline-overview\"]"
                               : "[\"marker-chart\",\"marker-table\"]");
    sight_json_string(json, "tableLabel", label);
    sight_json_string(json, "chartLabel", label);
    sight_json_array(json, "fields");
    for (size_t i = 0; i < SIGHT_COUNT(fields); i++) {
        sight_json_object(json, NULL);
        sight_json_string(json, "key", fields[i][0]);
        sight_json_string(json, "label", fields[i][1]);
        sight_json_string(json, "format", fields[i][2]);
        sight_json_bool(json, "searchable", true);
        sight_json_end_object(json);
    }
    sight_json_end_array(json);
    sight_json_end_object(json);
}

static void write_meta(struct writer *writer)
{
    struct sight_json *json = &writer->json;
    sight_json_object(json, "meta");
    sight_json_uint(json, "version", 31);
    sight_json_uint(json, "preprocessedProfileVersion", 55);
    sight_json_scaled(json, "interval", writer->interval_ns, MS_DECIMALS);
    sight_json_scaled(json, "startTime", writer->profile->start_epoch_ns, MS_DECIMALS);
    sight_json_scaled(json, "profilingStartTime", writer->view->from_ns, MS_DECIMALS);
    sight_json_scaled(json, "profilingEndTime", writer->view->to_ns, MS_DECIMALS);
    sight_json_uint(json, "processType", 0);
    sight_json_string(json, "product", sight_process_caption(writer->profile, 1));
    sight_json_uint(json, "stackwalk", 1);
    // Or else the reader would send the names to Mozilla's symbol server.
    sight_json_bool(json, "symbolicated", true);
    sight_json_bool(json, "symbolicationNotSupported", true);
    sight_json_bool(json, "sourceCodeIsNotOnSearchfox", true);
    sight_json_raw(json, "sampleUnits", "{\"time\":\"ms\",\"eventDelay\":\"ms\",\"threadCPUDelta\":\"ns\"}");
    sight_firefox_write_categories(json);
    sight_json_array(json, "markerSchema");
    write_schema(json, "Wait", "{marker.data.holder} {marker.data.holderCode}", false);
    write_schema(json, "Span", "{marker.data.details} {marker.data.labels}", true);
    sight_json_end_array(json);
    sight_json_end_object(json);
}

// A sample is a point, so one that stands for a long wait is spread over it: selecting a part of the wait
// then finds that part. It stands at the end of its piece, since its CPU time is that since the last.
static void add_samples(struct writer *writer, const struct sight_slice *slice)
{
    enum sight_metric metric = writer->view->options.metric;
    bool spread = sight_metrics[metric].unit == SIGHT_UNIT_NANOSECONDS;
    uint64_t pieces =
        spread ? SIGHT_MAX(SIGHT_MIN(slice->value / writer->interval_ns / 2, PIECES_MAX), 1) : 1;
    uint64_t span_ns = slice->event->kind == SIGHT_EVENT_HEAP ? 0 : slice->duration_ns;
    uint64_t cpu_ns = metric == SIGHT_METRIC_CPU || metric == SIGHT_METRIC_WALL ? slice->weight : 0;
    enum sight_state state = metric == SIGHT_METRIC_GVL_CAUSED ? SIGHT_STATE_RUBY : slice->state;
    uint32_t stack = sight_firefox_stack(&writer->tables, slice->stack, state);
    uint64_t last_ns = SIGHT_EXCESS(writer->view->to_ns, 1);
    for (uint64_t piece = 1; piece <= pieces; piece++) {
        struct sample sample = {
            .time_ns = SIGHT_MIN(slice->time_ns + SIGHT_EXCESS(span_ns / pieces * piece, 1), last_ns),
            .weight = slice->value / pieces + (piece == pieces ? slice->value % pieces : 0),
            .cpu_ns = cpu_ns / pieces,
            .stack = stack,
        };
        writer->failed |= !SIGHT_PUSH(&writer->samples, sample);
    }
}

static uint64_t by_time(const void *sample)
{
    return ((const struct sample *)sample)->time_ns;
}

static void write_samples(struct writer *writer, sight_id thread)
{
    static const char *const weight_types[] = {
        [SIGHT_UNIT_NANOSECONDS] = "tracing-ms", [SIGHT_UNIT_COUNT] = "samples", [SIGHT_UNIT_BYTES] = "bytes"
    };
    struct sight_json *json = &writer->json;
    enum sight_metric metric = writer->view->options.metric;
    enum sight_unit unit = sight_metrics[metric].unit;
    struct sight_slices slices = sight_timeline_thread(&writer->values, thread);
    writer->samples.count = 0;
    SIGHT_EACH (slice, &slices) {
        sight_firefox_prefetch(&writer->tables, sight_timeline_ahead(&writer->values, slice)->stack);
        add_samples(writer, slice);
    }
    writer->failed |= !SIGHT_SORT(&writer->samples, by_time);

    sight_json_object(json, "samples");
    sight_json_array(json, "stack");
    SIGHT_EACH (sample, &writer->samples)
        sight_json_uint(json, NULL, sample->stack);
    sight_json_end_array(json);
    sight_json_array(json, "time");
    SIGHT_EACH (sample, &writer->samples)
        sight_json_scaled(json, NULL, sample->time_ns, MS_DECIMALS);
    sight_json_end_array(json);
    sight_json_array(json, "weight");
    SIGHT_EACH (sample, &writer->samples)
        sight_json_scaled(json, NULL, sample->weight, unit == SIGHT_UNIT_NANOSECONDS ? MS_DECIMALS : 0);
    sight_json_end_array(json);
    if (metric == SIGHT_METRIC_CPU || metric == SIGHT_METRIC_WALL) {
        sight_json_array(json, "threadCPUDelta");
        SIGHT_EACH (sample, &writer->samples)
            sight_json_uint(json, NULL, sample->cpu_ns);
        sight_json_end_array(json);
    }
    sight_json_string(json, "weightType", weight_types[unit]);
    sight_json_uint(json, "length", writer->samples.count);
    sight_json_end_object(json);
}

static bool is_state(const struct sight_slice *slice)
{
    return slice->event->kind == SIGHT_EVENT_TIME || slice->event->kind == SIGHT_EVENT_SPELL;
}

static const char *marker_name(const struct writer *writer, const struct sight_slice *slice)
{
    static const char *const states[SIGHT_STATES] = {
        [SIGHT_STATE_GC] = "GC",          [SIGHT_STATE_STARVED] = "CPU wait", [SIGHT_STATE_GVL] = "GVL wait",
        [SIGHT_STATE_LOCK] = "Lock wait", [SIGHT_STATE_IO] = "I/O",           [SIGHT_STATE_IDLE] = "Idle"
    };
    if (is_state(slice))
        return slice->reason == SIGHT_REASON_SLEEP ? "Sleep" : states[slice->state];
    if (slice->event->kind == SIGHT_EVENT_SPAN)
        return sight_is_span(writer->view, slice, SIGHT_SPAN_GC)
                   ? "GC"
                   : sight_string(&writer->profile->catalog, slice->event->name);
    return slice->event->kind == SIGHT_EVENT_CRASH ? "Crash" : "Fiber wait";
}

static void choose_markers(struct writer *writer, sight_id thread)
{
    struct sight_slices slices = sight_timeline_thread(&writer->events, thread);
    enum sight_event_kind source = sight_state_source(slices);
    bool gc_spans = false;
    SIGHT_EACH (slice, &slices)
        gc_spans |= sight_is_span(writer->view, slice, SIGHT_SPAN_GC);
    writer->markers.count = 0;
    SIGHT_EACH (slice, &slices) {
        bool wanted = is_state(slice)
                          ? slice->event->kind == source && slice->duration_ns &&
                                marker_name(writer, slice) && (slice->state != SIGHT_STATE_GC || !gc_spans)
                          : slice->event->kind != SIGHT_EVENT_COUNTER;
        writer->failed |= wanted && !SIGHT_PUSH(&writer->markers, slice);
    }
}

// A marker's schema must name each of its keys, so a set of any keys is spelt as one text.
static void write_pairs(struct writer *writer, const char *key, sight_id labels)
{
    const struct sight_catalog *catalog = &writer->profile->catalog;
    struct sight_label pairs[SIGHT_LABELS_MAX];
    size_t count = 0;
    for (; labels && count < SIGHT_LABELS_MAX; labels = pairs[count++].parent)
        pairs[count] = sight_label_at(catalog, labels);
    writer->text.size = 0;
    while (count--)
        sight_buffer_printf(&writer->text, "%s=%s%s", sight_string(catalog, pairs[count].key),
                            sight_string(catalog, pairs[count].value), count ? " " : "");
    if (writer->text.size)
        sight_json_string(&writer->json, key, sight_buffer_string(&writer->text));
}

static void write_marker_data(struct writer *writer, const struct sight_slice *slice)
{
    struct sight_json *json = &writer->json;
    const struct sight_event *event = slice->event;
    const struct sight_event *ahead = sight_timeline_ahead(&writer->events, slice);
    sight_firefox_prefetch(&writer->tables, ahead->stack);
    __builtin_prefetch(&writer->view->code.stacks[ahead->cause_stack].site_method);
    struct sight_holder holder = writer->holders[slice - writer->events.all.items];
    sight_json_object(json, NULL);
    sight_json_string(json, "type",
                      is_state(slice) || event->kind == SIGHT_EVENT_FIBER_WAIT ? "Wait" : "Span");
    if (holder.thread)
        sight_json_string(json, "holder", writer->view->threads[holder.thread].name);
    if (holder.stack)
        sight_json_string(
            json, "holderCode",
            sight_string(&writer->profile->catalog, writer->view->code.stacks[holder.stack].site_method));
    if (slice->count > 1)
        sight_json_uint(json, "count", slice->count);
    write_pairs(writer, "details", event->attributes);
    write_pairs(writer, "labels", event->labels);
    if (event->stack) {
        sight_json_object(json, "cause");
        sight_json_uint(json, "stack", sight_firefox_stack(&writer->tables, event->stack, slice->state));
        sight_json_end_object(json);
    }
    sight_json_end_object(json);
}

enum marker_column {
    MARKER_NAME,
    MARKER_START,
    MARKER_END,
    MARKER_PHASE,
    MARKER_CATEGORY,
    MARKER_DATA,
    MARKER_COLUMNS,
};

static void write_marker_cell(struct writer *writer, const struct sight_slice *slice,
                              enum marker_column column)
{
    struct sight_json *json = &writer->json;
    if (column == MARKER_NAME)
        sight_json_uint(json, NULL, sight_firefox_string(&writer->tables, marker_name(writer, slice)));
    else if (column == MARKER_START || column == MARKER_END)
        sight_json_scaled(json, NULL, slice->time_ns + (column == MARKER_END ? slice->duration_ns : 0),
                          MS_DECIMALS);
    else if (column == MARKER_PHASE)
        sight_json_uint(json, NULL, slice->duration_ns ? PHASE_INTERVAL : PHASE_INSTANT);
    else if (column == MARKER_CATEGORY)
        sight_json_uint(json, NULL,
                        sight_is_span(writer->view, slice, SIGHT_SPAN_GC)
                            ? SIGHT_FIREFOX_GC
                            : sight_firefox_state_category(slice->state));
    else
        write_marker_data(writer, slice);
}

static void write_markers(struct writer *writer, sight_id thread)
{
    static const char *const names[MARKER_COLUMNS] = { "name",  "startTime", "endTime",
                                                       "phase", "category",  "data" };
    choose_markers(writer, thread);
    sight_json_object(&writer->json, "markers");
    for (enum marker_column column = 0; column < MARKER_COLUMNS; column++) {
        sight_json_array(&writer->json, names[column]);
        SIGHT_EACH (marker, &writer->markers)
            write_marker_cell(writer, *marker, column);
        sight_json_end_array(&writer->json);
    }
    sight_json_uint(&writer->json, "length", writer->markers.count);
    sight_json_end_object(&writer->json);
}

static void write_pid(struct writer *writer, sight_id process)
{
    char pid[16];
    snprintf(pid, sizeof pid, "%" PRIu32, writer->ids.pids[process]);
    sight_json_string(&writer->json, "pid", pid);
}

static void write_thread(struct writer *writer, sight_id id)
{
    struct sight_json *json = &writer->json;
    const struct sight_profile *profile = writer->profile;
    struct sight_thread thread = { .ended_ns = profile->duration_ns };
    struct sight_process process = { .ended_ns = profile->duration_ns };
    if (id) {
        thread = *sight_thread_at(profile, id);
        process = *sight_process_at(profile, thread.process);
    }
    sight_json_object(json, NULL);
    sight_json_string(json, "name", writer->view->threads[id].name);
    sight_json_bool(json, "isMainThread", thread.main);
    sight_json_string(json, "processType", "default");
    sight_json_string(json, "processName", sight_process_caption(profile, thread.process));
    write_pid(writer, thread.process);
    sight_json_uint(json, "tid", writer->ids.tids[id]);
    sight_json_scaled(json, "processStartupTime", process.started_ns, MS_DECIMALS);
    sight_json_scaled(json, "processShutdownTime", process.ended_ns, MS_DECIMALS);
    sight_json_scaled(json, "registerTime", thread.started_ns, MS_DECIMALS);
    sight_json_scaled(json, "unregisterTime", thread.ended_ns, MS_DECIMALS);
    sight_json_bool(json, "showMarkersInTimeline", true);
    sight_json_raw(json, "pausedRanges", "[]");
    write_samples(writer, id);
    write_markers(writer, id);
    writer->failed |= !sight_firefox_tables_flush(&writer->tables, json);
    sight_json_end_object(json);
}

static void write_threads(struct writer *writer)
{
    uint32_t count = 0;
    sight_json_array(&writer->json, "threads");
    for (sight_id id = 1; id <= writer->profile->threads.last && !writer->failed; id++) {
        if (!writer->view->threads[id].selected)
            continue;
        write_thread(writer, id);
        count++;
        uint32_t *first = &writer->first_threads[sight_thread_at(writer->profile, id)->process];
        *first = *first ? *first : count;
    }
    // Readers refuse a profile without threads.
    if (!writer->failed && (!count || sight_timeline_thread(&writer->values, 0).count))
        write_thread(writer, 0);
    sight_json_end_array(&writer->json);
}

// Its points are changes. Readers add them up for the category "Memory", and draw a rate for others.
static void write_counter(struct writer *writer, struct sight_slices points)
{
    struct sight_json *json = &writer->json;
    const struct sight_event *event = points.items[0].event;
    const char *name = sight_string(&writer->profile->catalog, event->name);
    sight_json_object(json, NULL);
    sight_json_string(json, "name", name);
    sight_json_string(json, "description", name);
    sight_json_string(json, "category", "Memory");
    write_pid(writer, event->process);
    sight_json_uint(json, "mainThreadIndex", writer->first_threads[event->process] - 1);
    sight_json_object(json, "samples");
    sight_json_array(json, "time");
    SIGHT_EACH (point, &points)
        sight_json_scaled(json, NULL, point->time_ns, MS_DECIMALS);
    sight_json_end_array(json);
    sight_json_array(json, "count");
    SIGHT_EACH (point, &points)
        sight_json_int(json, NULL, (int64_t)(point->weight - (point > points.items ? point[-1].weight : 0)));
    sight_json_end_array(json);
    sight_json_uint(json, "length", points.count);
    sight_json_end_object(json);
    sight_json_end_object(json);
}

static int compare_series(const struct sight_event *a, const struct sight_event *b)
{
    if (a->kind != b->kind)
        return a->kind < b->kind ? -1 : 1;
    if (a->process != b->process)
        return a->process < b->process ? -1 : 1;
    return (a->name > b->name) - (a->name < b->name);
}

static int compare_points(const void *left, const void *right)
{
    const struct sight_slice *a = left;
    const struct sight_slice *b = right;
    int order = compare_series(a->event, b->event);
    return order ? order : (a->time_ns > b->time_ns) - (a->time_ns < b->time_ns);
}

static void write_counters(struct writer *writer)
{
    struct sight_slices points = sight_timeline_thread(&writer->events, 0);
    qsort(points.items, points.count, sizeof *points.items, compare_points);
    sight_json_array(&writer->json, "counters");
    for (size_t start = 0, end = 0; start < points.count; start = end) {
        const struct sight_event *event = points.items[start].event;
        while (end < points.count && compare_series(event, points.items[end].event) == 0)
            end++;
        if (event->kind == SIGHT_EVENT_COUNTER && writer->first_threads[event->process])
            write_counter(writer, (struct sight_slices){ points.items + start, end - start });
    }
    sight_json_end_array(&writer->json);
}

static bool write_file(struct writer *writer)
{
    writer->first_threads =
        calloc((size_t)writer->profile->processes.last + 1, sizeof *writer->first_threads);
    if (!writer->first_threads || !sight_timeline_init_values(&writer->values, writer->view) ||
        !sight_timeline_init(&writer->events, writer->view, SIGHT_KINDS_IN_TIME) ||
        !sight_task_ids_init(&writer->ids, writer->profile) ||
        !sight_firefox_tables_init(&writer->tables, writer->view))
        return false;
    writer->holders = sight_find_holders(&writer->events, writer->view);
    if (!writer->holders)
        return false;
    sight_json_object(&writer->json, NULL);
    write_meta(writer);
    sight_json_raw(&writer->json, "libs", "[]");
    write_threads(writer);
    write_counters(writer);
    sight_json_end_object(&writer->json);
    sight_buffer_byte(writer->json.out, '\n');
    return !writer->failed && !writer->text.failed && !writer->json.out->failed;
}

static bool write_firefox(const struct sight_view *view, struct sight_buffer *out, struct sight_error *err)
{
    uint64_t interval_ns = sight_sampling_interval_ns(view->profile);
    struct writer writer = {
        .view = view,
        .profile = view->profile,
        .json = { .out = out },
        .interval_ns = interval_ns ? interval_ns : SIGHT_MS,
    };
    bool done = write_file(&writer);
    sight_timeline_deinit(&writer.values);
    sight_timeline_deinit(&writer.events);
    sight_task_ids_deinit(&writer.ids);
    sight_firefox_tables_deinit(&writer.tables);
    SIGHT_FREE(&writer.samples);
    SIGHT_FREE(&writer.markers);
    free(writer.holders);
    free(writer.first_threads);
    sight_buffer_deinit(&writer.text);
    return done || sight_fail_memory(err);
}

const struct sight_format sight_format_firefox = {
    .name = "firefox",
    .suffixes = { ".firefox.json" },
    .media_type = "application/json",
    .write = write_firefox,
};
