#include "export/samples.h"

#include <string.h>

#include "base/protobuf.h"
#include "base/sort.h"
#include "export/timeline.h"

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
    [SIGHT_METRIC_RETAINED_BYTES] = "retained_space",
    [SIGHT_METRIC_SAMPLES] = "samples",
};

size_t sight_recorded_metrics(const struct sight_view *view, enum sight_metric metrics[SIGHT_METRICS])
{
    size_t count = 0;
    metrics[count++] = view->options.metric;
    for (enum sight_metric metric = 0; metric < SIGHT_METRICS; metric++) {
        // Paths would pass for call stacks, so they come only when asked for.
        if (metric != view->options.metric && metric != SIGHT_METRIC_RETAINED_BYTES &&
            sight_view_next_value(view, metric, &(struct sight_slice){ 0 }))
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
    sight_id *id = &samples->string_ids[profile_string];
    if (!*id)
        *id = sight_samples_text(samples, sight_string(&samples->view->profile->catalog, profile_string));
    return *id;
}

sight_id sight_samples_key(struct sight_samples *samples, sight_id key, const char *const *reserved)
{
    static const char plain[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_.";
    const char *text = sight_string(&samples->view->profile->catalog, key);
    bool plain_keys = samples->encoding->plain_keys;
    while (*reserved && strcmp(*reserved, text) != 0)
        reserved++;
    bool refused = plain_keys && (strncmp(text, "__", 2) == 0 || (*text >= '0' && *text <= '9'));
    if (!*reserved && !plain_keys)
        return sight_samples_string(samples, key);
    samples->scratch.size = 0;
    sight_buffer_text(&samples->scratch, *reserved || refused ? "label." : "");
    for (; *text; text++)
        sight_buffer_byte(&samples->scratch, !plain_keys || strchr(plain, *text) ? (uint8_t)*text : '_');
    return sight_samples_text(samples, sight_buffer_string(&samples->scratch));
}

// Adds up slices a batch at a time, since the table may be far larger than the cache.
struct gathering {
    struct sight_samples *samples;
    sight_id *thread_names, state_names[SIGHT_STATES]; // 0 until used
    size_t column, count;
    struct addition {
        struct sight_sample_key key;
        uint64_t value, observations;
    } batch[SIGHT_TABLE_BATCH];
};

static sight_id remembered(struct sight_samples *samples, sight_id *id, const char *text)
{
    if (!*id)
        *id = sight_samples_text(samples, text);
    return *id;
}

static struct sight_sample_key key_for(struct gathering *gathering, const struct sight_slice *slice)
{
    struct sight_samples *samples = gathering->samples;
    const struct sight_event *event = slice->event;
    struct sight_sample_key key = { .process = event->process,
                                    .stack = slice->stack,
                                    .labels = event->labels };
    if (slice->thread && !samples->encoding->without_threads) {
        key.thread_name = remembered(samples, &gathering->thread_names[slice->thread],
                                     samples->view->threads[slice->thread].name);
        key.tid = sight_thread_at(samples->view->profile, slice->thread)->tid;
    }
    // The state of a wait is the waiter's, and gvl-caused is the holder's.
    if (event->kind == SIGHT_EVENT_TIME &&
        samples->encoding->metrics[gathering->column] != SIGHT_METRIC_GVL_CAUSED)
        key.state =
            remembered(samples, &gathering->state_names[slice->state], sight_state_name(slice->state));
    if (event->kind == SIGHT_EVENT_ALLOCATION || event->kind == SIGHT_EVENT_HEAP)
        key.class_name = sight_samples_string(samples, event->name);
    return key;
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

static void add_batch(struct gathering *gathering)
{
    struct sight_table *rows = &gathering->samples->rows;
    sight_table_prefetch(rows, gathering->batch, sizeof *gathering->batch, gathering->count);
    for (size_t i = 0; i < gathering->count; i++) {
        struct sight_sample *sample = sight_table_upsert(rows, &gathering->batch[i].key);
        if (!sample)
            break;
        sample->values[gathering->column] += gathering->batch[i].value;
        sample->observations += gathering->batch[i].observations;
    }
    gathering->count = 0;
}

static bool gather(struct sight_samples *samples)
{
    const struct sight_view *view = samples->view;
    struct gathering gathering = { .samples = samples,
                                   .thread_names =
                                       calloc((size_t)view->profile->threads.last + 1, sizeof(sight_id)) };
    if (!gathering.thread_names)
        return false;
    for (; gathering.column < samples->encoding->metric_count; gathering.column++) {
        enum sight_metric metric = samples->encoding->metrics[gathering.column];
        for (struct sight_slice slice = { 0 }; sight_view_next_value(view, metric, &slice);) {
            struct addition addition = { key_for(&gathering, &slice), slice.value,
                                         is_new_observation(samples, &slice, gathering.column) ? slice.samples
                                                                                               : 0 };
            gathering.batch[gathering.count++] = addition;
            if (gathering.count == SIGHT_TABLE_BATCH)
                add_batch(&gathering);
        }
        add_batch(&gathering);
    }
    free(gathering.thread_names);
    return !samples->rows.failed;
}

static uint64_t by_stack(const void *sample)
{
    return ((const struct sight_sample *)sample)->key.stack;
}

bool sight_samples_init(struct sight_samples *samples, const struct sight_view *view,
                        const struct sight_encoding *encoding, struct sight_error *err)
{
    *samples = (struct sight_samples){
        .view = view,
        .encoding = encoding,
        .rows = SIGHT_TABLE(struct sight_sample, sizeof(struct sight_sample_key)),
        .string_ids = calloc((size_t)view->profile->catalog.strings.last + 1, sizeof(sight_id)),
    };
    samples->rows.row_size += encoding->metric_count * sizeof(uint64_t);
    if (!encoding->metric_count)
        return sight_fail(err, SIGHT_USAGE, "no metric to encode");
    struct sight_table *rows = &samples->rows;
    bool whole = samples->string_ids && sight_catalog_init(&samples->strings) && gather(samples) &&
                 (!rows->last || sight_sort(sight_table_row(rows, 1), rows->last, rows->row_size, by_stack));
    return whole || sight_fail_memory(err);
}

void sight_samples_deinit(struct sight_samples *samples)
{
    sight_table_deinit(&samples->rows);
    sight_catalog_deinit(&samples->strings);
    sight_buffer_deinit(&samples->scratch);
    free(samples->string_ids);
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
    if (metric >= SIGHT_METRIC_ALLOC_OBJECTS && metric <= SIGHT_METRIC_RETAINED_BYTES)
        sight_samples_write_type(samples, field, "space", "bytes", out);
    else
        sight_samples_write_metric(samples, field, metric, out);
    uint64_t interval_ns = sight_sampling_interval_ns(samples->view->profile);
    return sight_metrics[metric].unit == SIGHT_UNIT_NANOSECONDS && interval_ns ? interval_ns : 1;
}
