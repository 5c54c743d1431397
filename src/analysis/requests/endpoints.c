#include "analysis/requests/endpoints.h"

#include "analysis/labels.h"
#include "analysis/requests/percentiles.h"

struct first_end {
    sight_id name, process;
    uint64_t time_ns;
};

static bool name_label_sets(sight_id *names, const struct sight_view *view)
{
    const struct sight_catalog *catalog = &view->profile->catalog;
    bool *in_request = calloc((size_t)catalog->labels.last + 1, sizeof *in_request);
    if (!in_request)
        return false;
    for (size_t i = 0; catalog->labels.last && i < view->profile->events.count; i++) {
        const struct sight_event *event = &view->profile->events.items[i];
        if (event->labels && sight_is_span(view, &(struct sight_slice){ .event = event }, SIGHT_SPAN_REQUEST))
            in_request[event->labels] = true;
    }
    for (sight_id id = 1; id <= catalog->labels.last; id++) {
        sight_id parent = sight_label_at(catalog, id).parent;
        names[id] = in_request[parent] && !in_request[id] ? names[parent] : sight_endpoint_of(catalog, id);
        in_request[id] |= in_request[parent];
    }
    free(in_request);
    return true;
}

static void add_request(struct sight_endpoints *endpoints, struct sight_endpoint *row,
                        const struct sight_slice *slice)
{
    row->requests += slice->count;
    row->request_ns += slice->duration_ns;
    struct first_end *first =
        sight_table_upsert(&endpoints->first_ends, (sight_id[]){ row->name, slice->event->process });
    if (!first)
        return;
    uint64_t end_ns = slice->event->time_ns + sight_request_ns(slice) + 1;
    row->first_requests += !first->time_ns;
    first->time_ns = first->time_ns ? SIGHT_MIN(first->time_ns, end_ns) : end_ns;
}

// Leaves alone the rows that are there already.
static void add_up(struct sight_endpoints *endpoints, const struct sight_view *view)
{
    sight_id known = endpoints->rows.last;
    for (struct sight_slice slice = { 0 }; sight_view_next_of(view, SIGHT_EVENT_SPAN, &slice);) {
        if (!sight_is_span(view, &slice, SIGHT_SPAN_REQUEST))
            continue;
        sight_id id = sight_table_intern(&endpoints->rows, &endpoints->names[slice.event->labels]);
        if (id > known)
            add_request(endpoints, sight_table_row(&endpoints->rows, id), &slice);
    }
    if (endpoints->rows.last == known)
        return;
    for (struct sight_slice slice = { 0 }; sight_view_next_of(view, SIGHT_EVENT_SPAN, &slice);) {
        sight_id id = sight_table_find(&endpoints->rows, &endpoints->names[slice.event->labels]);
        if (id > known && sight_is_span(view, &slice, SIGHT_SPAN_QUERY))
            ((struct sight_endpoint *)sight_table_row(&endpoints->rows, id))->queries += slice.count;
    }
}

bool sight_endpoints_init(struct sight_endpoints *endpoints, const struct sight_view *view)
{
    *endpoints = (struct sight_endpoints){
        .names = calloc((size_t)view->profile->catalog.labels.last + 1, sizeof *endpoints->names),
        .rows = SIGHT_TABLE(struct sight_endpoint, sizeof(sight_id)),
        .first_ends = SIGHT_TABLE(struct first_end, offsetof(struct first_end, time_ns)),
    };
    if (!endpoints->names || !name_label_sets(endpoints->names, view))
        return false;
    add_up(endpoints, view);
    bool whole = true;
    if (view->options.method || view->options.label_count) {
        struct sight_view wider;
        whole = sight_wider_view_init(&wider, view, SIGHT_WIDEN_TO_PROCESSES);
        if (whole)
            add_up(endpoints, &wider);
        sight_wider_view_deinit(&wider);
    }
    return whole && !endpoints->rows.failed && !endpoints->first_ends.failed;
}

void sight_endpoints_deinit(struct sight_endpoints *endpoints)
{
    free(endpoints->names);
    sight_table_deinit(&endpoints->rows);
    sight_table_deinit(&endpoints->first_ends);
    *endpoints = (struct sight_endpoints){ 0 };
}

struct sight_endpoint sight_endpoint_named(const struct sight_endpoints *endpoints, sight_id name)
{
    sight_id id = sight_table_find(&endpoints->rows, &name);
    return id ? *(struct sight_endpoint *)sight_table_row(&endpoints->rows, id)
              : (struct sight_endpoint){ 0 };
}

bool sight_endpoint_is_warm(const struct sight_endpoints *endpoints, const struct sight_event *event)
{
    sight_id id = sight_table_find(&endpoints->first_ends,
                                   (sight_id[]){ endpoints->names[event->labels], event->process });
    return id &&
           event->time_ns + 1 >= ((struct first_end *)sight_table_row(&endpoints->first_ends, id))->time_ns;
}
