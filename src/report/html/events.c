// The page's tables of events: one for each kind, with a column for each metric that the kind gives.
#include <string.h>

#include "analysis/busy.h"
#include "analysis/requests/percentiles.h"
#include "analysis/requests/statements.h"
#include "base/sort.h"
#include "profile/latency.h"
#include "profile/step.h"
#include "report/html/packer.h"

enum column {
    START,
    DURATION,
    STEP, // the length of the step that a sum lies somewhere in, which begins at `start`; else 0
    PROCESS,
    THREAD,
    STACK,
    LABELS,
    LATENCY,
    STATE,
    REASON,
    CAUSE, // the holder that is waited for; in the holders' table, the thread that waits
    RESTING,
    NAME,
    ATTRIBUTES,
    GROUP, // a request's latency bucket, or a statement's row
    COUNT,
    VALUE,  // a counter's, or the longest of a span's parts
    METRIC, // and one more for each further metric
    COLUMNS = METRIC + SIGHT_METRICS,
};

_Static_assert((int)COLUMNS <= (int)SIGHT_COLUMNS_MAX, "a metric needs a column");

enum {
    BRIEF_WIDTH = 150
};

struct statement {
    struct sight_statement_key key;
    bool text_is_example;
};

struct row {
    uint64_t values[COLUMNS];
};

static void make_shape(struct sight_column shape[COLUMNS + 1])
{
    static const struct sight_column common[METRIC] = {
        { "start", SIGHT_COLUMN_TIME },   { "duration", SIGHT_COLUMN_AMOUNT },
        { "step", SIGHT_COLUMN_AMOUNT },  { "process", SIGHT_COLUMN_ID },
        { "thread", SIGHT_COLUMN_ID },    { "stack", SIGHT_COLUMN_ID },
        { "labels", SIGHT_COLUMN_ID },    { "latency", SIGHT_COLUMN_ID },
        { "state", SIGHT_COLUMN_ID },     { "reason", SIGHT_COLUMN_ID },
        { "cause", SIGHT_COLUMN_ID },     { "resting", SIGHT_COLUMN_ID },
        { "name", SIGHT_COLUMN_ID },      { "attributes", SIGHT_COLUMN_ID },
        { "group", SIGHT_COLUMN_ID },     { "count", SIGHT_COLUMN_AMOUNT },
        { "value", SIGHT_COLUMN_AMOUNT },
    };
    memcpy(shape, common, sizeof common);
    for (size_t metric = 0; metric < SIGHT_METRICS; metric++)
        shape[METRIC + metric] = (struct sight_column){ sight_metrics[metric].name, SIGHT_COLUMN_AMOUNT };
    shape[COLUMNS] = (struct sight_column){ 0 };
}

static struct row row_of(struct sight_packer *packer, const struct sight_slice *slice)
{
    const struct sight_event *event = slice->event;
    struct row row = { {
        [START] = slice->time_ns,
        [DURATION] = event->kind == SIGHT_EVENT_HEAP ? 0 : slice->duration_ns,
        [PROCESS] = event->process,
        [THREAD] = sight_mark_used(packer->used.threads, slice->thread),
        [STACK] = packer->stack_numbers[slice->stack],
        [LABELS] = sight_mark_used(packer->used.labels, event->labels),
        [LATENCY] = event->latency,
        [STATE] = slice->state,
        [REASON] = slice->reason,
        [CAUSE] = sight_mark_used(packer->used.threads, event->cause_thread),
        [NAME] = sight_mark_used(packer->used.strings, event->name),
        [ATTRIBUTES] = sight_mark_used(packer->used.labels, event->attributes),
    } };
    if (event->step) {
        const struct sight_view *view = packer->view;
        uint64_t origin_ns = view->profile->start_epoch_ns;
        uint64_t from_ns = sight_step_start_ns(event->step, origin_ns + slice->time_ns);
        uint64_t to_ns = SIGHT_MIN(from_ns + sight_step_ns(event->step) - origin_ns, view->to_ns);
        row.values[START] = SIGHT_MAX(SIGHT_EXCESS(from_ns, origin_ns), view->from_ns);
        row.values[STEP] = SIGHT_MAX(SIGHT_EXCESS(to_ns, row.values[START]), 1);
    }
    return row;
}

// A wait for the GVL is charged to the holder's thread and stack, so it is in two tables.
static bool share_table(enum sight_metric a, enum sight_metric b)
{
    return sight_metrics[a].kind == sight_metrics[b].kind &&
           (a == SIGHT_METRIC_GVL_CAUSED) == (b == SIGHT_METRIC_GVL_CAUSED);
}

static bool next_in_table(const struct sight_view *view, enum sight_metric first, struct sight_slice *slice)
{
    return first == SIGHT_METRIC_GVL_CAUSED ? sight_view_next_value(view, first, slice)
                                            : sight_view_next_of(view, sight_metrics[first].kind, slice);
}

struct entry {
    sight_id thread;
    uint32_t event;
};

typedef SIGHT_ARRAY(struct entry) entries;

static uint64_t thread_of(const void *entry)
{
    return ((const struct entry *)entry)->thread;
}

// With each thread's events together, the page is smaller, and paints a thread's row from one run of memory.
static bool order_by_thread(const struct sight_view *view, enum sight_metric first, entries *order)
{
    for (struct sight_slice slice = { 0 }; next_in_table(view, first, &slice);) {
        if (!SIGHT_PUSH(order, (struct entry){ slice.thread, (uint32_t)(slice.next - 1) }))
            return false;
    }
    return SIGHT_SORT(order, thread_of);
}

static void pack_metrics(struct sight_packer *packer, const struct sight_column *shape,
                         enum sight_metric first)
{
    struct sight_columns table = { .shape = shape };
    const char *name = first == SIGHT_METRIC_CPU ? "time" : sight_metrics[first].name;
    struct sight_view view = *packer->view;
    view.options.metric = first == SIGHT_METRIC_CPU ? SIGHT_METRIC_WALL : first;
    entries order = { 0 };
    packer->failed |= !order_by_thread(&view, first, &order);
    SIGHT_EACH (entry, &order) {
        struct sight_slice slice = { .next = entry->event };
        next_in_table(&view, first, &slice);
        uint64_t values[SIGHT_METRICS] = { 0 };
        bool adds = false;
        for (enum sight_metric metric = first; metric < SIGHT_METRICS; metric++) {
            values[metric] = share_table(first, metric) ? sight_slice_value(&view, &slice, metric) : 0;
            packer->metrics[metric].has_values |= values[metric] != 0;
            adds |= values[metric] != 0;
        }
        if (!adds)
            continue;
        struct row row = row_of(packer, &slice);
        if (first == SIGHT_METRIC_GVL_CAUSED)
            row.values[CAUSE] = sight_mark_used(packer->used.threads, slice.event->thread);
        row.values[RESTING] = sight_is_resting(&view, &slice);
        memcpy(&row.values[METRIC], values, sizeof values);
        sight_columns_add(&table, row.values);
    }
    SIGHT_FREE(&order);
    for (enum sight_metric metric = first; metric < SIGHT_METRICS; metric++) {
        if (share_table(first, metric))
            packer->metrics[metric].name = name;
    }
    sight_pack_table(packer, name, &table);
}

// Samplers write a long spell in pieces, so that a crash loses little of it.
static bool continues(const struct row *spell, const struct row *more)
{
    const uint64_t *a = spell->values;
    const uint64_t *b = more->values;
    return a[START] + a[DURATION] == b[START] && a[STATE] == b[STATE] && a[STACK] == b[STACK] &&
           a[LABELS] == b[LABELS] &&
           (a[STATE] == SIGHT_STATE_LOCK || a[CAUSE] == b[CAUSE] || !a[CAUSE] || !b[CAUSE]);
}

static void pack_spells(struct sight_packer *packer, const struct sight_column *shape)
{
    const struct sight_view *view = packer->view;
    struct sight_columns table = { .shape = shape };
    size_t threads = view->kind_counts[SIGHT_EVENT_SPELL] ? (size_t)view->profile->threads.last + 1 : 1;
    struct row *latest = calloc(threads, sizeof *latest);
    packer->failed |= !latest;
    for (struct sight_slice slice = { 0 }; latest && sight_view_next_of(view, SIGHT_EVENT_SPELL, &slice);) {
        struct row row = row_of(packer, &slice);
        struct row *spell = &latest[slice.thread];
        if (spell->values[DURATION] && continues(spell, &row)) {
            spell->values[DURATION] += row.values[DURATION];
            spell->values[CAUSE] = SIGHT_MAX(spell->values[CAUSE], row.values[CAUSE]);
            continue;
        }
        if (spell->values[DURATION])
            sight_columns_add(&table, spell->values);
        *spell = row;
    }
    for (size_t thread = 0; latest && thread < threads; thread++) {
        if (latest[thread].values[DURATION])
            sight_columns_add(&table, latest[thread].values);
    }
    free(latest);
    sight_pack_table(packer, "spells", &table);
}

static void describe_runs(struct sight_packer *packer, struct sight_statement_key key,
                          const struct sight_slice *slice, struct row *row)
{
    struct sight_runs runs = sight_runs_of(key, slice);
    row->values[VALUE] = runs.longest_ns;
    row->values[GROUP] = sight_table_intern(&packer->statements, &key);
    if (row->values[GROUP])
        ((struct statement *)sight_table_row(&packer->statements, (sight_id)row->values[GROUP]))
            ->text_is_example |= runs.text_is_example;
}

static void pack_spans(struct sight_packer *packer, const struct sight_column *shape)
{
    const struct sight_view *view = packer->view;
    struct sight_columns requests = { .shape = shape };
    struct sight_columns runs = requests;
    struct sight_columns others = requests;
    packer->statements = SIGHT_TABLE(struct statement, sizeof(struct sight_statement_key));
    for (struct sight_slice slice = { 0 }; sight_view_next_of(view, SIGHT_EVENT_SPAN, &slice);) {
        struct row row = row_of(packer, &slice);
        struct sight_statement_key key;
        row.values[COUNT] = slice.count;
        if (sight_is_span(view, &slice, SIGHT_SPAN_REQUEST)) {
            uint64_t each_ns = sight_request_ns(&slice);
            row.values[LATENCY] = sight_latency_class(each_ns);
            row.values[GROUP] = sight_latency_bucket(each_ns);
            row.values[VALUE] = SIGHT_MAX(each_ns, slice.event->longest_ns);
            sight_columns_add(&requests, row.values);
        } else if (sight_statement_key_of(view, &slice, &key)) {
            describe_runs(packer, key, &slice, &row);
            row.values[ATTRIBUTES] = 0;
            sight_columns_add(&runs, row.values);
        } else {
            sight_columns_add(&others, row.values);
        }
    }
    packer->failed |= packer->statements.failed;
    sight_pack_table(packer, "requests", &requests);
    sight_pack_table(packer, "runs", &runs);
    sight_pack_table(packer, "spans", &others);
}

static void pack_counters(struct sight_packer *packer, const struct sight_column *shape)
{
    struct sight_columns table = { .shape = shape };
    for (struct sight_slice slice = { 0 }; sight_view_next_of(packer->view, SIGHT_EVENT_COUNTER, &slice);) {
        struct row row = row_of(packer, &slice);
        row.values[VALUE] = slice.weight;
        sight_columns_add(&table, row.values);
    }
    sight_pack_table(packer, "counters", &table);
}

static void pack_change(struct sight_packer *packer)
{
    static const struct sight_column shape[] = {
        { "stack", SIGHT_COLUMN_ID },
        { "before", SIGHT_COLUMN_AMOUNT },
        { "after", SIGHT_COLUMN_AMOUNT },
        { 0 },
    };
    const struct sight_diff *diff = packer->change ? packer->change->diff : NULL;
    struct sight_columns table = { .shape = shape };
    for (sight_id id = 1; diff && id < diff->after_totals.count; id++) {
        uint64_t row[] = { packer->stack_numbers[id], diff->before_totals.items[id].value,
                           diff->after_totals.items[id].value };
        if (row[1] || row[2])
            sight_columns_add(&table, row);
    }
    sight_pack_table(packer, "change", &table);
}

static bool has_row(const struct sight_view *view, const struct sight_slice *slice)
{
    enum sight_event_kind kind = slice->event->kind;
    bool found = kind == SIGHT_EVENT_SPELL || kind == SIGHT_EVENT_SPAN;
    for (enum sight_metric metric = 0; !found && metric < SIGHT_METRICS; metric++)
        found = sight_slice_value(view, slice, metric) != 0;
    return found;
}

void sight_mark_stacks(struct sight_packer *packer)
{
    const struct sight_view *view = packer->view;
    for (struct sight_slice slice = { 0 }; sight_view_next(view, &slice);) {
        if (has_row(view, &slice))
            packer->stack_numbers[slice.stack] = 1;
    }
    for (struct sight_slice slice = { 0 }; sight_view_next_value(view, SIGHT_METRIC_GVL_CAUSED, &slice);)
        packer->stack_numbers[slice.stack] = 1;
    const struct sight_totals *before = packer->change ? &packer->change->diff->before_totals : NULL;
    for (sight_id id = 1; before && id < before->count; id++)
        packer->stack_numbers[id] |= before->items[id].value != 0;
}

void sight_pack_events(struct sight_packer *packer)
{
    struct sight_column shape[COLUMNS + 1];
    make_shape(shape);
    for (enum sight_metric metric = 0; metric < SIGHT_METRICS; metric++) {
        if (!packer->metrics[metric].name)
            pack_metrics(packer, shape, metric);
    }
    pack_spells(packer, shape);
    pack_spans(packer, shape);
    pack_counters(packer, shape);
    pack_change(packer);
}

void sight_pack_statements(struct sight_packer *packer)
{
    struct sight_json *json = &packer->json;
    sight_json_array(json, "statements");
    for (sight_id id = 1; id <= packer->statements.last; id++) {
        const struct statement *statement = sight_table_row(&packer->statements, id);
        sight_json_object(json, NULL);
        sight_json_string(json, "kind", sight_statement_kind_name(statement->key.kind));
        sight_json_uint(json, "text", sight_mark_used(packer->used.strings, statement->key.text));
        sight_json_string(json, "brief",
                          sight_phrase_statement(packer->view, statement->key, BRIEF_WIDTH).text);
        sight_json_uint(json, "frame", statement->key.site_frame);
        sight_json_bool(json, "example", statement->text_is_example);
        sight_json_end_object(json);
    }
    sight_json_end_array(json);
}
