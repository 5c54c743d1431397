#include "formats/samples.h"

#include <string.h>

#include "base/protobuf.h"
#include "formats/timeline.h"

static const char *const type_names[SIGHT_METRICS] = {
    [SIGHT_METRIC_CPU] = "cpu",
    [SIGHT_METRIC_WALL] = "wall",
    [SIGHT_METRIC_GC] = "gc",
    [SIGHT_METRIC_GVL_WAIT] = "gvl_wait",
    [SIGHT_METRIC_GVL_CAUSED] = "gvl_caused",
    [SIGHT_METRIC_FIBER_WAIT] = "fiber_wait",
    [SIGHT_METRIC_WAITS] = "waits",
    [SIGHT_METRIC_ALLOC_OBJECTS] = "alloc_objects",
    [SIGHT_METRIC_ALLOC_BYTES] = "alloc_space",
    [SIGHT_METRIC_HEAP_OBJECTS] = "inuse_objects",
    [SIGHT_METRIC_HEAP_BYTES] = "inuse_space",
};

size_t sight_recorded_metrics(const struct sight_view *view, enum sight_metric metrics[SIGHT_METRICS])
{
    size_t count = 0;
    metrics[count++] = view->options.metric;
    for (enum sight_metric metric = 0; metric < SIGHT_METRICS; metric++) {
        if (metric != view->options.metric && sight_view_next_value(view, metric, &(struct sight_slice){ 0 }))
            metrics[count++] = metric;
    }
    return count;
}

sight_id sight_samples_text(struct sight_samples *samples, const char *text)
{
    return sight_intern_string(&samples->strings, text);
}

sight_id sight_samples_string(struct sight_samples *samples, sight_id profile_string)
{
    return sight_samples_text(samples, sight_string(&samples->view->profile->catalog, profile_string));
}

sight_id sight_samples_key(struct sight_samples *samples, sight_id key, const char *const *reserved)
{
    static const char plain[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_.";
    const char *text = sight_string(&samples->view->profile->catalog, key);
    bool plain_keys = samples->encoding->plain_keys;
    while (*reserved && strcmp(*reserved, text) != 0)
        reserved++;
    bool refused = plain_keys && (strncmp(text, "__", 2) == 0 || (*text >= '0' && *text <= '9'));
    samples->scratch.size = 0;
    sight_buffer_text(&samples->scratch, *reserved || refused ? "label." : "");
    for (; *text; text++)
        sight_buffer_byte(&samples->scratch, !plain_keys || strchr(plain, *text) ? (uint8_t)*text : '_');
    return sight_samples_text(samples, sight_buffer_string(&samples->scratch));
}

static struct sight_sample *sample_for(struct sight_samples *samples, const struct sight_slice *slice,
                                       enum sight_metric metric)
{
    const struct sight_event *event = slice->event;
    struct sight_sample key = { .process = event->process, .stack = slice->stack, .labels = event->labels };
    if (slice->thread && !samples->encoding->without_threads) {
        key.thread_name = sight_samples_text(samples, samples->view->threads[slice->thread].name);
        key.tid = sight_thread_at(samples->view->profile, slice->thread)->tid;
    }
    // The state of a wait is the waiter's, and gvl-caused is the holder's.
    if (event->kind == SIGHT_EVENT_TIME && metric != SIGHT_METRIC_GVL_CAUSED)
        key.state = sight_samples_text(samples, sight_state_name(slice->state));
    if (event->kind == SIGHT_EVENT_ALLOCATION || event->kind == SIGHT_EVENT_HEAP)
        key.class_name = sight_samples_string(samples, event->name);
    return sight_table_upsert(&samples->rows, &key);
}

// An observation counts once, under the first metric that it adds to.
static bool is_new_observation(const struct sight_samples *samples, const struct sight_slice *slice,
                               size_t column)
{
    const enum sight_metric *metrics = samples->encoding->metrics;
    for (size_t i = 0; i < column; i++) {
        if (metrics[i] != SIGHT_METRIC_GVL_CAUSED && sight_slice_value(samples->view, slice, metrics[i]))
            return false;
    }
    return slice->event->kind == SIGHT_EVENT_TIME && metrics[column] != SIGHT_METRIC_GVL_CAUSED;
}

bool sight_samples_init(struct sight_samples *samples, const struct sight_view *view,
                        const struct sight_encoding *encoding, struct sight_error *err)
{
    *samples = (struct sight_samples){
        .view = view,
        .encoding = encoding,
        .rows = SIGHT_TABLE(struct sight_sample, offsetof(struct sight_sample, observations)),
    };
    samples->rows.row_size += encoding->metric_count * sizeof(uint64_t);
    if (!encoding->metric_count)
        return sight_fail(err, SIGHT_USAGE, "no metric to encode");
    if (!sight_catalog_init(&samples->strings))
        return sight_fail_memory(err);
    for (size_t column = 0; column < encoding->metric_count; column++) {
        enum sight_metric metric = encoding->metrics[column];
        for (struct sight_slice slice = { 0 }; sight_view_next_value(view, metric, &slice);) {
            struct sight_sample *sample = sample_for(samples, &slice, metric);
            if (!sample)
                return sight_fail_memory(err);
            sample->values[column] += slice.value;
            sample->observations += is_new_observation(samples, &slice, column) ? slice.samples : 0;
        }
    }
    return true;
}

void sight_samples_deinit(struct sight_samples *samples)
{
    sight_table_deinit(&samples->rows);
    sight_catalog_deinit(&samples->strings);
    sight_buffer_deinit(&samples->scratch);
}

bool sight_samples_failed(const struct sight_samples *samples)
{
    return sight_catalog_failed(&samples->strings) || samples->scratch.failed;
}

void sight_samples_write_strings(const struct sight_samples *samples, uint32_t field,
                                 struct sight_buffer *out)
{
    for (sight_id id = 0; id <= samples->strings.strings.last; id++)
        sight_protobuf_string(out, field, sight_string(&samples->strings, id));
}

void sight_samples_write_type(struct sight_samples *samples, uint32_t field, const char *type,
                              const char *unit, struct sight_buffer *out)
{
    enum {
        TYPE = 1,
        UNIT = 2
    };
    size_t message = sight_protobuf_begin(out, field);
    sight_protobuf_uint(out, TYPE, sight_samples_text(samples, type));
    sight_protobuf_uint(out, UNIT, sight_samples_text(samples, unit));
    sight_protobuf_end(out, message);
}

const char *sight_sample_type_name(enum sight_metric metric)
{
    return type_names[metric];
}

void sight_samples_write_metric(struct sight_samples *samples, uint32_t field, enum sight_metric metric,
                                struct sight_buffer *out)
{
    sight_samples_write_type(samples, field, type_names[metric], sight_unit_name(sight_metrics[metric].unit),
                             out);
}

uint64_t sight_samples_write_period(struct sight_samples *samples, uint32_t field, enum sight_metric metric,
                                    struct sight_buffer *out)
{
    if (metric >= SIGHT_METRIC_ALLOC_OBJECTS && metric <= SIGHT_METRIC_HEAP_BYTES)
        sight_samples_write_type(samples, field, "space", "bytes", out);
    else
        sight_samples_write_metric(samples, field, metric, out);
    uint64_t interval_ns = sight_sampling_interval_ns(samples->view->profile);
    return sight_metrics[metric].unit == SIGHT_UNIT_NANOSECONDS && interval_ns ? interval_ns : 1;
}
