#include "analysis/requests/tests.h"

#include "base/clock.h"
#include "base/sort.h"

// A group without hooks of its own still spends a little in RSpec's.
static const uint64_t LEAST_SHARED_NS = 5 * SIGHT_MS;

static const char *const span_names[SIGHT_TEST_SLEEPS] = { SIGHT_SPAN_SETUP, SIGHT_SPAN_TEARDOWN,
                                                           SIGHT_SPAN_FIXTURES, SIGHT_SPAN_FACTORY,
                                                           SIGHT_SPAN_QUERY };

static sight_id text_of(const struct sight_view *view, const struct sight_slice *slice)
{
    return sight_label_value(&view->profile->catalog, slice->event->attributes, "text");
}

static void add_factory(struct sight_table *factories, sight_id text, const struct sight_slice *slice)
{
    struct sight_factory *factory = text ? sight_table_upsert(factories, &text) : NULL;
    if (!factory)
        return;
    factory->runs += slice->count;
    factory->ns += slice->duration_ns;
    if (slice->duration_ns >= factory->stack_ns) {
        factory->stack_ns = slice->duration_ns;
        factory->stack = slice->event->stack;
    }
}

static void add_slice(const struct sight_view *view, const struct sight_slice *slice, struct sight_test *test,
                      struct sight_table *factories)
{
    if (slice->event->kind == SIGHT_EVENT_TIME) {
        test->parts_ns[SIGHT_TEST_SLEEPS] += slice->duration_ns;
    } else if (sight_is_span(view, slice, SIGHT_SPAN_TEST)) {
        test->runs += slice->count;
        test->ns += slice->duration_ns;
        test->location = test->location ? test->location : text_of(view, slice);
    }
    for (size_t part = 0; part < SIGHT_COUNT(span_names); part++) {
        if (!sight_is_span(view, slice, span_names[part]))
            continue;
        test->parts_ns[part] += slice->duration_ns;
        test->queries += part == SIGHT_TEST_QUERIES ? slice->count : 0;
        if (part == SIGHT_TEST_FACTORIES)
            add_factory(factories, text_of(view, slice), slice);
    }
}

static bool gather(const struct sight_view *view, struct sight_table *rows, struct sight_table *factories)
{
    const struct sight_catalog *catalog = &view->profile->catalog;
    sight_id *names = calloc((size_t)catalog->labels.last + 1, sizeof *names);
    bool any = false;
    for (sight_id id = 1; names && id <= catalog->labels.last; id++)
        any |= (names[id] = sight_label_value(catalog, id, SIGHT_LABEL_TEST)) != 0;
    for (struct sight_slice slice = { 0 }; any && sight_view_next(view, &slice);) {
        const struct sight_event *event = slice.event;
        bool counts = event->kind == SIGHT_EVENT_SPAN ||
                      (event->kind == SIGHT_EVENT_TIME && slice.reason == SIGHT_REASON_SLEEP);
        struct sight_test *test =
            counts && names[event->labels] ? sight_table_upsert(rows, &names[event->labels]) : NULL;
        if (test)
            add_slice(view, &slice, test, factories);
    }
    bool whole = names && !rows->failed && !factories->failed;
    free(names);
    return whole;
}

static bool add_test(struct sight_tests *tests, struct sight_test test)
{
    if (!test.ns) {
        test.ns = test.parts_ns[SIGHT_TEST_SETUP] + test.parts_ns[SIGHT_TEST_TEARDOWN];
        if (test.ns < LEAST_SHARED_NS)
            return true;
    }
    tests->sum.runs += test.runs;
    tests->sum.ns += test.ns;
    tests->sum.queries += test.queries;
    for (size_t part = 0; part < SIGHT_TEST_PARTS; part++) {
        // Sleeps that are too short to record one by one may be charged to a neighbour.
        test.parts_ns[part] = SIGHT_MIN(test.parts_ns[part], test.ns);
        tests->sum.parts_ns[part] += test.parts_ns[part];
    }
    return SIGHT_PUSH(&tests->list, test);
}

static uint64_t test_order(const void *test)
{
    return ~((const struct sight_test *)test)->ns;
}

static uint64_t factory_order(const void *factory)
{
    return ~((const struct sight_factory *)factory)->ns;
}

bool sight_tests_init(struct sight_tests *tests, const struct sight_view *view)
{
    *tests = (struct sight_tests){ 0 };
    struct sight_table rows = SIGHT_TABLE(struct sight_test, sizeof(sight_id));
    struct sight_table factories = SIGHT_TABLE(struct sight_factory, sizeof(sight_id));
    bool whole = gather(view, &rows, &factories);
    for (sight_id id = 1; whole && id <= rows.last; id++)
        whole = add_test(tests, *(struct sight_test *)sight_table_row(&rows, id));
    for (sight_id id = 1; whole && id <= factories.last; id++)
        whole = SIGHT_PUSH(&tests->factories, *(struct sight_factory *)sight_table_row(&factories, id));
    sight_table_deinit(&rows);
    sight_table_deinit(&factories);
    return whole && SIGHT_SORT(&tests->list, test_order) && SIGHT_SORT(&tests->factories, factory_order);
}

void sight_tests_deinit(struct sight_tests *tests)
{
    SIGHT_FREE(&tests->list);
    SIGHT_FREE(&tests->factories);
}
