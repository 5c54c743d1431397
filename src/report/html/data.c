// The viewer's data: gzip of a JSON header, a NUL, and the columns of the tables that the header lists.
// Rows keep the catalog's ids, so that they stay the same while a live recording grows. Rows that the view
// does not use are blank, so that a filtered page gives away no name that was filtered out.
#include <string.h>

#include "base/clock.h"
#include "base/gzip.h"
#include "base/json.h"
#include "report/formats.h"
#include "report/html/page.h"

enum {
    COLUMNS_MAX = 12
};

struct shape {
    const char *columns[COLUMNS_MAX + 1];
    uint32_t deltas; // a bit for each column that is stored as zigzag differences
};

static const struct shape event_shape = {
    { "start", "duration", "process", "thread", "stack", "labels", "state", "reason", "cause", "name",
      "attributes", "value" },
    1,
};
static const struct shape stack_shape = { { "parent", "site", "frame" }, 3 };
static const struct shape frame_shape = { { "function", "line" }, 0 };
static const struct shape function_shape = { { "name", "method", "file", "library", "line", "owner", "gem" },
                                             0 };
static const struct shape label_shape = { { "parent", "key", "value" }, 0 };

struct table {
    const struct shape *shape;
    size_t rows;
    struct sight_buffer columns[COLUMNS_MAX]; // empty while all zeros
    uint64_t previous[COLUMNS_MAX];
};

struct packer {
    const struct sight_view *view;
    const struct sight_catalog *catalog;
    struct sight_json json;
    struct sight_buffer header, columns;
    struct {
        bool *strings, *functions, *frames, *stacks, *labels, *threads;
    } used;
    bool has_metric[SIGHT_METRICS];
};

static void add_row(struct table *table, const uint64_t values[COLUMNS_MAX])
{
    for (size_t i = 0; table->shape->columns[i]; i++) {
        struct sight_buffer *column = &table->columns[i];
        uint64_t value = values[i];
        if (table->shape->deltas >> i & 1) {
            uint64_t previous = table->previous[i];
            table->previous[i] = value;
            value = value < previous ? (previous - value) * 2 - 1 : (value - previous) * 2;
        }
        if (!value && !column->size)
            continue;
        size_t zeros = column->size ? 0 : table->rows;
        uint8_t *room = sight_buffer_room(column, zeros + SIGHT_VARINT_MAX);
        if (!room)
            continue;
        if (zeros)
            memset(room, 0, zeros);
        column->size += (size_t)(sight_varint_put(room + zeros, value) - room);
    }
    table->rows++;
}

static void finish_table(struct packer *packer, const char *name, struct table *table)
{
    struct sight_json *json = &packer->json;
    sight_json_object(json, NULL);
    sight_json_string(json, "name", name);
    sight_json_uint(json, "rows", table->rows);
    sight_json_array(json, "columns");
    for (size_t i = 0; table->shape->columns[i]; i++) {
        struct sight_buffer *column = &table->columns[i];
        const char *coding = table->shape->deltas >> i & 1 ? "delta" : "plain";
        sight_json_object(json, NULL);
        sight_json_string(json, "name", table->shape->columns[i]);
        sight_json_string(json, "coding", column->size ? coding : "zero");
        sight_json_end_object(json);
        sight_buffer_append(&packer->columns, column->bytes, column->size);
        packer->columns.failed |= column->failed;
        sight_buffer_deinit(column);
    }
    sight_json_end_array(json);
    sight_json_end_object(json);
}

static sight_id use(bool *used, sight_id id)
{
    used[id] = true;
    return id;
}

// Times are in microseconds, which is finer than anyone can select. Values are exact.
static void add_event(struct packer *packer, struct table *table, const struct sight_slice *slice)
{
    const struct sight_event *event = slice->event;
    uint64_t start_us = slice->time_ns / SIGHT_US;
    add_row(table, (const uint64_t[COLUMNS_MAX]){
                       start_us,
                       (slice->time_ns + slice->duration_ns) / SIGHT_US - start_us,
                       event->process,
                       use(packer->used.threads, slice->thread),
                       use(packer->used.stacks, slice->stack),
                       use(packer->used.labels, event->labels),
                       slice->state,
                       slice->reason,
                       use(packer->used.threads, event->cause_thread),
                       use(packer->used.strings, event->name),
                       use(packer->used.labels, event->attributes),
                       slice->value,
                   });
}

static void write_metric_table(struct packer *packer, enum sight_metric metric)
{
    struct table table = { .shape = &event_shape };
    for (struct sight_slice slice = { 0 }; sight_view_next_value(packer->view, metric, &slice);)
        add_event(packer, &table, &slice);
    packer->has_metric[metric] = table.rows || metric == packer->view->options.metric;
    finish_table(packer, sight_metrics[metric].name, &table);
}

static void write_timeline_tables(struct packer *packer)
{
    struct table spells = { .shape = &event_shape };
    struct table spans = spells;
    struct table counters = spells;
    for (struct sight_slice slice = { 0 }; sight_view_next(packer->view, &slice);) {
        enum sight_event_kind kind = slice.event->kind;
        slice.value = kind == SIGHT_EVENT_COUNTER ? slice.weight : slice.count;
        if (kind == SIGHT_EVENT_SPELL)
            add_event(packer, &spells, &slice);
        else if (kind == SIGHT_EVENT_SPAN)
            add_event(packer, &spans, &slice);
        else if (kind == SIGHT_EVENT_COUNTER)
            add_event(packer, &counters, &slice);
    }
    finish_table(packer, "spells", &spells);
    finish_table(packer, "spans", &spans);
    finish_table(packer, "counters", &counters);
}

static void write_stack_table(struct packer *packer)
{
    const struct sight_catalog *catalog = packer->catalog;
    bool *used = packer->used.stacks;
    for (sight_id id = catalog->stacks.last; id; id--)
        used[sight_stack_at(catalog, id).parent] |= used[id];
    struct table table = { .shape = &stack_shape };
    for (sight_id id = 0; id <= catalog->stacks.last; id++) {
        struct sight_stack stack = sight_stack_at(catalog, id);
        sight_id frame = use(packer->used.frames, used[id] ? stack.frame : 0);
        add_row(&table,
                (const uint64_t[COLUMNS_MAX]){ stack.parent, packer->view->code.stacks[id].site, frame });
    }
    finish_table(packer, "stacks", &table);
}

static void write_code_tables(struct packer *packer)
{
    const struct sight_catalog *catalog = packer->catalog;
    bool *strings = packer->used.strings;
    struct table table = { .shape = &frame_shape };
    for (sight_id id = 0; id <= catalog->frames.last; id++) {
        struct sight_frame frame = sight_latest_frame(&packer->view->code, packer->used.frames[id] ? id : 0);
        add_row(&table,
                (const uint64_t[COLUMNS_MAX]){ use(packer->used.functions, frame.function), frame.line });
    }
    finish_table(packer, "frames", &table);

    table = (struct table){ .shape = &function_shape };
    for (sight_id id = 0; id <= catalog->functions.last; id++) {
        sight_id shown = packer->used.functions[id] ? id : 0;
        struct sight_function function = sight_named_function(&packer->view->code, shown);
        const struct sight_function_facts *facts = &packer->view->code.functions[shown];
        add_row(&table, (const uint64_t[COLUMNS_MAX]){
                            use(strings, function.name),
                            use(strings, facts->method),
                            use(strings, function.file),
                            use(strings, function.library),
                            function.first_line,
                            facts->owner,
                            use(strings, facts->gem),
                        });
    }
    finish_table(packer, "functions", &table);
}

static void write_label_table(struct packer *packer)
{
    const struct sight_catalog *catalog = packer->catalog;
    bool *used = packer->used.labels;
    for (sight_id id = catalog->labels.last; id; id--)
        used[sight_label_at(catalog, id).parent] |= used[id];
    struct table table = { .shape = &label_shape };
    for (sight_id id = 0; id <= catalog->labels.last; id++) {
        struct sight_label label = sight_label_at(catalog, used[id] ? id : 0);
        add_row(&table, (const uint64_t[COLUMNS_MAX]){ label.parent, use(packer->used.strings, label.key),
                                                       use(packer->used.strings, label.value) });
    }
    finish_table(packer, "labels", &table);
}

// Each table marks what it uses of the later ones.
static void write_tables(struct packer *packer)
{
    sight_json_array(&packer->json, "tables");
    for (enum sight_metric metric = 0; metric < SIGHT_METRICS; metric++)
        write_metric_table(packer, metric);
    write_timeline_tables(packer);
    write_stack_table(packer);
    write_code_tables(packer);
    write_label_table(packer);
    sight_json_end_array(&packer->json);

    sight_json_array(&packer->json, "strings");
    for (sight_id id = 0; id <= packer->catalog->strings.last; id++)
        sight_json_string(&packer->json, NULL,
                          sight_string(packer->catalog, packer->used.strings[id] ? id : 0));
    sight_json_end_array(&packer->json);
}

static void write_names(struct sight_json *json, const char *key, const char *(*name_of)(size_t))
{
    sight_json_array(json, key);
    for (size_t i = 0; name_of(i); i++)
        sight_json_string(json, NULL, name_of(i));
    sight_json_end_array(json);
}

static const char *owner_name(size_t owner)
{
    return owner < SIGHT_OWNERS ? sight_owner_name((enum sight_owner)owner) : NULL;
}

static void write_vocabulary(struct packer *packer)
{
    struct sight_json *json = &packer->json;
    write_names(json, "states", sight_state_name);
    write_names(json, "reasons", sight_reason_name);
    write_names(json, "owners", owner_name);
    sight_json_array(json, "metrics");
    for (enum sight_metric metric = 0; metric < SIGHT_METRICS; metric++) {
        if (!packer->has_metric[metric])
            continue;
        sight_json_object(json, NULL);
        sight_json_string(json, "name", sight_metrics[metric].name);
        sight_json_string(json, "title", sight_metrics[metric].title);
        sight_json_string(json, "unit", sight_unit_name(sight_metrics[metric].unit));
        sight_json_bool(json, "census", sight_metrics[metric].kind == SIGHT_EVENT_HEAP);
        sight_json_end_object(json);
    }
    sight_json_end_array(json);
}

static void write_processes(struct packer *packer)
{
    static const char *const keys[] = { SIGHT_PROPERTY_TITLE, SIGHT_PROPERTY_RUBY, SIGHT_PROPERTY_DIRECTORY };
    const struct sight_profile *profile = packer->view->profile;
    struct sight_json *json = &packer->json;
    sight_json_array(json, "processes");
    for (sight_id id = 1; id <= profile->processes.last; id++) {
        if (!sight_view_has_process(packer->view, id))
            continue;
        sight_json_object(json, NULL);
        sight_json_uint(json, "id", id);
        sight_json_uint(json, "pid", sight_process_at(profile, id)->pid);
        for (size_t i = 0; i < SIGHT_COUNT(keys); i++)
            sight_json_string(json, keys[i], sight_process_property(profile, id, keys[i]));
        sight_json_end_object(json);
    }
    sight_json_end_array(json);
}

static void write_threads(struct packer *packer)
{
    const struct sight_view *view = packer->view;
    struct sight_json *json = &packer->json;
    sight_json_array(json, "threads");
    for (sight_id id = 1; id <= view->profile->threads.last; id++) {
        if (!packer->used.threads[id])
            continue;
        sight_json_object(json, NULL);
        sight_json_uint(json, "id", id);
        sight_json_uint(json, "process", sight_thread_at(view->profile, id)->process);
        sight_json_string(json, "name", view->threads[id].name);
        sight_json_string(json, "family", sight_string(packer->catalog, view->threads[id].family));
        sight_json_uint(json, "ractor", sight_thread_at(view->profile, id)->ractor);
        sight_json_end_object(json);
    }
    sight_json_end_array(json);
}

static void pack(struct packer *packer, const char *report, struct sight_buffer *out)
{
    const struct sight_view *view = packer->view;
    struct sight_json *json = &packer->json;
    sight_json_object(json, NULL);
    sight_json_raw(json, "report", report);
    sight_json_uint(json, "from", view->from_ns);
    sight_json_uint(json, "to", view->to_ns);
    sight_json_uint(json, "epoch", view->profile->start_epoch_ns / SIGHT_MS);
    sight_json_string(json, "metric", sight_metrics[view->options.metric].name);
    sight_json_string(json, "method", view->options.method);
    sight_json_bool(json, "chosen",
                    view->options.metric_chosen || view->options.metric != SIGHT_METRIC_CPU ||
                        view->options.method);
    write_tables(packer);
    write_vocabulary(packer);
    write_processes(packer);
    write_threads(packer);
    sight_json_end_object(json);

    sight_buffer_byte(&packer->header, 0);
    sight_buffer_append(&packer->header, packer->columns.bytes, packer->columns.size);
    packer->header.failed |= packer->columns.failed;
    sight_buffer_deinit(&packer->columns);
    sight_gzip(&packer->header, out);
    sight_buffer_deinit(&packer->header);
}

static bool *marks_for(const struct sight_table *table, bool *failed)
{
    bool *marks = calloc((size_t)table->last + 1, sizeof *marks);
    *failed |= !marks;
    return marks;
}

bool sight_html_data(const struct sight_view *view, struct sight_buffer *out, struct sight_error *err)
{
    struct sight_view whole = *view;
    whole.options.method = NULL;
    struct sight_buffer report = { 0 };
    if (!sight_format_json.write(&whole, &report, err)) {
        sight_buffer_deinit(&report);
        return false;
    }
    const char *report_text = sight_buffer_string(&report);
    const struct sight_catalog *catalog = &view->profile->catalog;
    struct packer packer = { .view = view, .catalog = catalog, .json.out = &packer.header };
    bool failed = report.failed;
    packer.used.strings = marks_for(&catalog->strings, &failed);
    packer.used.functions = marks_for(&catalog->functions, &failed);
    packer.used.frames = marks_for(&catalog->frames, &failed);
    packer.used.stacks = marks_for(&catalog->stacks, &failed);
    packer.used.labels = marks_for(&catalog->labels, &failed);
    packer.used.threads = marks_for(&view->profile->threads, &failed);
    if (!failed)
        pack(&packer, report_text, out);
    free(packer.used.strings);
    free(packer.used.functions);
    free(packer.used.frames);
    free(packer.used.stacks);
    free(packer.used.labels);
    free(packer.used.threads);
    sight_buffer_deinit(&report);
    return (!failed && !out->failed) || sight_fail_memory(err);
}
