// Each event carries the class of its request's duration. A class counts towards the slow requests, or the
// median ones, by the share of its requests that lie within those ranks.
#include "analysis/requests/tail.h"

#include <string.h>

#include "analysis/requests/percentiles.h"
#include "analysis/requests/tail_methods.h"
#include "profile/latency.h"

static const double SLOW_FROM = 0.95, MEDIAN_FROM = 0.25, MEDIAN_TO = 0.75;
static const double LEAST_RATIO = 1.25; // a little over the width of a class

// One endpoint's requests by class.
struct classes {
    sight_id endpoint;
    uint64_t requests;
    uint64_t counts[SIGHT_LATENCY_CLASSES];
    struct sight_contrast weights[SIGHT_LATENCY_CLASSES]; // turn a class's amounts into those of one request
    sight_id tail;                                        // its index, from 1; 0 for too few requests
};

struct statement_row {
    uint64_t tail; // as wide as the alignment of what follows, since a key has no padding
    struct sight_tail_statement statement;
    double variance; // of the excess, from the drawing of a long input's sums
};

struct search {
    const struct sight_view *view;
    const struct sight_endpoints *endpoints;
    struct sight_tails *tails;
    struct sight_table classes, places, statements;
};

bool sight_tail_is_flat(const struct sight_tail *tail)
{
    return tail->ns.slow <= LEAST_RATIO * tail->ns.median;
}

static uint8_t class_of(const struct sight_view *view, const struct sight_slice *slice)
{
    return sight_is_span(view, slice, SIGHT_SPAN_REQUEST) ? sight_latency_class(sight_request_ns(slice))
                                                          : slice->event->latency;
}

static void count_requests(struct search *search)
{
    const struct sight_view *view = search->view;
    for (struct sight_slice slice = { 0 }; sight_view_next_of(view, SIGHT_EVENT_SPAN, &slice);) {
        if (!sight_is_span(view, &slice, SIGHT_SPAN_REQUEST))
            continue;
        struct classes *classes =
            sight_table_upsert(&search->classes, &search->endpoints->names[slice.event->labels]);
        if (!classes)
            return;
        classes->counts[class_of(view, &slice)] += slice.count;
        classes->requests += slice.count;
    }
}

// Of the ranks from `low` to `high`, the share that each request between `from` and `to` stands for.
static double weight_within(double from, double to, double low, double high)
{
    double overlap = SIGHT_MIN(to, high) - SIGHT_MAX(from, low);
    return overlap > 0 ? overlap / (to - from) / (high - low) : 0;
}

static bool add_tail(struct sight_tails *tails, struct classes *classes)
{
    if (classes->requests < SIGHT_TAIL_LEAST_REQUESTS) {
        tails->small_endpoints++;
        return true;
    }
    double all = (double)classes->requests;
    double from = 0;
    for (size_t i = 0; i < SIGHT_LATENCY_CLASSES; i++) {
        double to = from + (double)classes->counts[i];
        classes->weights[i].slow = weight_within(from, to, SLOW_FROM * all, all);
        classes->weights[i].median = weight_within(from, to, MEDIAN_FROM * all, MEDIAN_TO * all);
        from = to;
    }
    classes->tail = (sight_id)tails->list.count + 1;
    return SIGHT_PUSH(&tails->list, (struct sight_tail){ .endpoint = classes->endpoint,
                                                         .requests = classes->requests,
                                                         .slow_requests = (1 - SLOW_FROM) * all });
}

static void add(struct sight_contrast *sum, struct sight_contrast weight, uint64_t amount)
{
    sum->slow += weight.slow * (double)amount;
    sum->median += weight.median * (double)amount;
}

// The time that one observation stands for. A long wait is measured, but short ones are pooled like samples,
// and an event does not say which it is.
static uint64_t grain_ns(const struct sight_view *view, const struct sight_slice *slice)
{
    if (slice->event->drawn || slice->samples)
        return slice->duration_ns / (slice->event->drawn ? 1 : slice->samples);
    uint64_t interval_ns = view->times.samples ? view->times.cpu_ns / view->times.samples : 0;
    return SIGHT_MIN(slice->duration_ns, interval_ns);
}

// Where a thread stands says nothing about why it waits for the GVL or a CPU, or little about why the GC
// runs.
static void add_time(struct search *search, sight_id index, struct sight_contrast weight,
                     const struct sight_slice *slice)
{
    const struct sight_event *event = slice->event;
    add(&search->tails->list.items[index].states_ns[slice->state], weight, slice->duration_ns);
    bool held = event->cause_stack && (slice->state == SIGHT_STATE_GVL || slice->state == SIGHT_STATE_LOCK);
    if (!held && (!event->stack || slice->state == SIGHT_STATE_GVL || slice->state == SIGHT_STATE_GC ||
                  slice->state == SIGHT_STATE_STARVED))
        return;
    struct sight_tail_place key = {
        .tail = index,
        .site = search->view->code.stacks[held ? event->cause_stack : event->stack].site,
        .state = slice->state,
        .role = held ? SIGHT_TAIL_HOLDER : SIGHT_TAIL_SITE
    };
    struct sight_tail_place *place = sight_table_upsert(&search->places, &key);
    if (!place)
        return;
    add(&place->ns, weight, slice->duration_ns);
    double excess = sight_contrast_excess(weight);
    place->variance += excess * excess * (double)slice->duration_ns * (double)grain_ns(search->view, slice);
}

// A template's time holds that of all inside it, and its own code is among the methods.
static void add_span(struct search *search, sight_id index, struct sight_contrast weight,
                     const struct sight_slice *slice)
{
    struct sight_tail *tail = &search->tails->list.items[index];
    struct statement_row key = { .tail = index };
    if (sight_is_span(search->view, slice, SIGHT_SPAN_REQUEST)) {
        add(&tail->ns, weight, sight_request_ns(slice) * slice->count);
    } else if (sight_is_span(search->view, slice, SIGHT_SPAN_QUEUE)) {
        add(&tail->queue_ns, weight, slice->duration_ns);
    } else if (sight_statement_key_of(search->view, slice, &key.statement.key) &&
               key.statement.key.kind != SIGHT_STATEMENT_VIEW) {
        struct statement_row *row = sight_table_upsert(&search->statements, &key);
        if (!row)
            return;
        row->statement.stack = slice->stack;
        add(&row->statement.ns, weight, slice->duration_ns);
        add(&row->statement.count, weight, slice->count);
        double excess_ns = sight_contrast_excess(weight) * (double)slice->duration_ns;
        row->variance += slice->event->drawn ? excess_ns * excess_ns : 0;
    }
}

static void add_events(struct search *search)
{
    for (struct sight_slice slice = { 0 }; sight_view_next(search->view, &slice);) {
        const struct sight_event *event = slice.event;
        uint8_t class = class_of(search->view, &slice);
        sight_id id =
            class ? sight_table_find(&search->classes, &search->endpoints->names[event->labels]) : 0;
        const struct classes *classes = id ? sight_table_row(&search->classes, id) : NULL;
        if (!classes || !classes->tail)
            continue;
        struct sight_contrast weight = classes->weights[class];
        if (weight.slow + weight.median == 0)
            continue;
        if (event->kind == SIGHT_EVENT_TIME)
            add_time(search, classes->tail - 1, weight, &slice);
        else
            add_span(search, classes->tail - 1, weight, &slice);
    }
}

static int compare_places(const void *left, const void *right)
{
    return memcmp(left, right, offsetof(struct sight_tail_place, ns));
}

static bool name_methods(struct search *search)
{
    size_t count = search->places.last;
    struct sight_tail_place *places = count ? sight_table_row(&search->places, 1) : NULL;
    if (count)
        qsort(places, count, sizeof *places, compare_places);
    for (size_t from = 0, to = 0; from < count; from = to) {
        while (to < count && places[to].tail == places[from].tail)
            to++;
        struct sight_tail *tail = &search->tails->list.items[places[from].tail];
        if (!sight_tail_is_flat(tail) &&
            !sight_tail_find_methods(tail, search->view, places + from, to - from))
            return false;
    }
    return true;
}

static int compare_statements(const void *left, const void *right)
{
    const struct statement_row *a = left;
    const struct statement_row *b = right;
    double order = sight_contrast_excess(b->statement.ns) - sight_contrast_excess(a->statement.ns);
    return order != 0 ? (order > 0) - (order < 0)
                      : memcmp(&a->statement.key, &b->statement.key, sizeof a->statement.key);
}

static bool name_statements(struct search *search)
{
    struct sight_table *rows = &search->statements;
    if (rows->last)
        qsort(sight_table_row(rows, 1), rows->last, sizeof(struct statement_row), compare_statements);
    for (sight_id id = 1; id <= rows->last; id++) {
        const struct statement_row *row = sight_table_row(rows, id);
        struct sight_tail *tail = &search->tails->list.items[row->tail];
        if (!sight_tail_is_flat(tail) &&
            sight_tail_is_explained_by(tail, sight_contrast_excess(row->statement.ns), row->variance) &&
            !SIGHT_PUSH(&tail->statements, row->statement))
            return false;
    }
    return true;
}

static int compare_tails(const void *left, const void *right)
{
    const struct sight_tail *a = left;
    const struct sight_tail *b = right;
    double order =
        sight_contrast_excess(b->ns) * b->slow_requests - sight_contrast_excess(a->ns) * a->slow_requests;
    if (sight_tail_is_flat(a) != sight_tail_is_flat(b))
        return sight_tail_is_flat(a) - sight_tail_is_flat(b);
    return order != 0 ? (order > 0) - (order < 0) : (a->endpoint > b->endpoint) - (a->endpoint < b->endpoint);
}

bool sight_tails_init(struct sight_tails *tails, const struct sight_view *view,
                      const struct sight_endpoints *endpoints)
{
    *tails = (struct sight_tails){ 0 };
    struct search search = {
        .view = view,
        .endpoints = endpoints,
        .tails = tails,
        .classes = SIGHT_TABLE(struct classes, sizeof(sight_id)),
        .places = SIGHT_TABLE(struct sight_tail_place, offsetof(struct sight_tail_place, ns)),
        .statements = SIGHT_TABLE(struct statement_row, offsetof(struct statement_row, statement.stack)),
    };
    count_requests(&search);
    bool whole = !search.classes.failed;
    for (sight_id id = 1; whole && id <= search.classes.last; id++)
        whole = add_tail(tails, sight_table_row(&search.classes, id));
    if (whole && tails->list.count)
        add_events(&search);
    whole = whole && !search.places.failed && !search.statements.failed && name_methods(&search) &&
            name_statements(&search);
    if (tails->list.count)
        qsort(tails->list.items, tails->list.count, sizeof *tails->list.items, compare_tails);
    sight_table_deinit(&search.classes);
    sight_table_deinit(&search.places);
    sight_table_deinit(&search.statements);
    return whole;
}

void sight_tails_deinit(struct sight_tails *tails)
{
    SIGHT_EACH (tail, &tails->list) {
        SIGHT_FREE(&tail->methods);
        SIGHT_FREE(&tail->statements);
    }
    SIGHT_FREE(&tails->list);
}
