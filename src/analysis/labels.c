#include "analysis/labels.h"

#include <string.h>

struct key_use {
    sight_id key;
    uint32_t rank; // from 1, by the time of its largest group
    size_t values, kept;
    uint64_t requests;
    struct sight_label_group *rest;
};

bool sight_is_trace_key(const char *key)
{
    return strcmp(key, "trace_id") == 0 || strcmp(key, "span_id") == 0;
}

bool sight_is_endpoint_key(const char *key)
{
    return strcmp(key, "endpoint") == 0 || strcmp(key, "job") == 0 || strcmp(key, SIGHT_LABEL_TEST) == 0;
}

sight_id sight_endpoint_of(const struct sight_catalog *catalog, sight_id labels)
{
    sight_id outermost = 0;
    for (; labels; labels = sight_label_at(catalog, labels).parent) {
        struct sight_label label = sight_label_at(catalog, labels);
        const char *key = sight_string(catalog, label.key);
        if (sight_is_endpoint_key(key))
            return label.value;
        outermost = sight_is_trace_key(key) ? outermost : label.value;
    }
    return outermost;
}

static void add_slice(const struct sight_view *view, const struct sight_slice *slice,
                      struct sight_label_group *group)
{
    if (slice->event->kind == SIGHT_EVENT_TIME) {
        sight_times_add_slice(&group->times, slice);
    } else if (sight_is_span(view, slice, SIGHT_SPAN_REQUEST)) {
        group->requests += slice->count;
        group->request_ns += slice->duration_ns;
    } else if (sight_is_span(view, slice, SIGHT_SPAN_QUEUE)) {
        group->queue_ns += slice->duration_ns;
    } else {
        group->queries += slice->count;
        group->query_ns += slice->duration_ns;
    }
}

// `rows` remembers each label's row in `table`, and has NO_GROUP for trace ids.
static const sight_id NO_GROUP = UINT32_MAX;

static bool add_events(const struct sight_view *view, struct sight_table *table, sight_id *rows)
{
    struct sight_histograms histograms = sight_histograms_start();
    const struct sight_catalog *catalog = &view->profile->catalog;
    for (struct sight_slice slice = { 0 }; sight_view_next(view, &slice);) {
        bool request = sight_is_span(view, &slice, SIGHT_SPAN_REQUEST);
        if (slice.event->kind != SIGHT_EVENT_TIME && !request &&
            !sight_is_span(view, &slice, SIGHT_SPAN_QUEUE) && !sight_is_span(view, &slice, SIGHT_SPAN_QUERY))
            continue;
        for (sight_id id = slice.event->labels; id; id = sight_label_at(catalog, id).parent) {
            struct sight_label label = sight_label_at(catalog, id);
            if (!rows[id])
                rows[id] = sight_is_trace_key(sight_string(catalog, label.key))
                               ? NO_GROUP
                               : sight_table_intern(table, (sight_id[]){ label.key, label.value });
            if (!rows[id] || rows[id] == NO_GROUP)
                continue;
            add_slice(view, &slice, sight_table_row(table, rows[id]));
            if (request)
                sight_histograms_add(&histograms, rows[id], &slice);
        }
    }
    struct sight_percentiles percentiles;
    for (sight_id row; (row = sight_histograms_next(&histograms, &percentiles));)
        ((struct sight_label_group *)sight_table_row(table, row))->percentiles = percentiles;
    return sight_histograms_finish(&histograms) && !table->failed;
}

static uint64_t weight(const struct sight_label_group *group)
{
    uint64_t wall_ns = sight_times_wall_ns(&group->times);
    return SIGHT_MAX(SIGHT_MAX(wall_ns, group->times.cpu_ns), group->request_ns);
}

static int compare_groups(const void *left, const void *right)
{
    const struct sight_label_group *a = left;
    const struct sight_label_group *b = right;
    if (weight(a) != weight(b))
        return weight(a) > weight(b) ? -1 : 1;
    return a->key != b->key ? (a->key > b->key) - (a->key < b->key)
                            : (a->value > b->value) - (a->value < b->value);
}

static void merge(struct sight_label_group *sum, const struct sight_label_group *more)
{
    sight_times_add(&sum->times, &more->times);
    sum->requests += more->requests;
    sum->request_ns += more->request_ns;
    sum->queue_ns += more->queue_ns;
    sum->queries += more->queries;
    sum->query_ns += more->query_ns;
    sum->percentiles = (struct sight_percentiles){ 0 };
}

// Applies the limits to groups that are in order.
static bool bound(struct sight_label_groups *groups, const struct sight_view *view)
{
    struct sight_table keys = SIGHT_TABLE(struct key_use, sizeof(sight_id));
    for (size_t i = 0; i < groups->count; i++) {
        struct key_use *use = sight_table_upsert(&keys, &groups->items[i].key);
        if (!use)
            break;
        use->rank = use->rank ? use->rank : keys.last;
        use->values++;
        use->requests += groups->items[i].requests;
    }
    size_t kept = 0;
    for (size_t i = 0; !keys.failed && i < groups->count; i++) {
        struct sight_label_group group = groups->items[i];
        struct key_use *use = sight_table_row(&keys, sight_table_find(&keys, &group.key));
        if (use->rank > SIGHT_LABEL_KEYS_MAX)
            continue;
        if (use->rest) {
            merge(use->rest, &group);
            continue;
        }
        bool endpoint = sight_is_endpoint_key(sight_string(&view->profile->catalog, group.key));
        size_t most = endpoint ? SIGHT_ENDPOINTS_MAX : SIGHT_LABEL_VALUES_MAX;
        group.one_off = !endpoint && use->values > SIGHT_LABEL_VALUES_MAX && use->values > use->requests / 2;
        group.rest = use->kept++ == SIGHT_MAX(most, view->options.top);
        use->rest = group.rest ? &groups->items[kept] : NULL;
        groups->items[kept++] = group;
    }
    groups->count = kept;
    bool whole = !keys.failed;
    sight_table_deinit(&keys);
    return whole;
}

bool sight_label_groups_init(struct sight_label_groups *groups, const struct sight_view *view)
{
    struct sight_table table = SIGHT_TABLE(struct sight_label_group, 2 * sizeof(sight_id));
    sight_id *rows = calloc((size_t)view->profile->catalog.labels.last + 1, sizeof *rows);
    bool added = rows && add_events(view, &table, rows);
    *groups = (struct sight_label_groups){
        .items = added ? calloc((size_t)table.last + 1, sizeof *groups->items) : NULL,
    };
    for (sight_id id = 1; groups->items && id <= table.last; id++)
        groups->items[groups->count++] = *(struct sight_label_group *)sight_table_row(&table, id);
    free(rows);
    sight_table_deinit(&table);
    if (!groups->items)
        return false;
    qsort(groups->items, groups->count, sizeof *groups->items, compare_groups);
    return (view->options.show && strcmp(view->options.show, "requests") == 0) || bound(groups, view);
}

void sight_label_groups_deinit(struct sight_label_groups *groups)
{
    free(groups->items);
    *groups = (struct sight_label_groups){ 0 };
}
