// The slowest tests, each with the parts of its time, and the slowest factories.
#include <string.h>

#include "report/requests/tables.h"
#include "report/terminal.h"
#include "report/values.h"

enum {
    SUMMARY_TESTS = 5,
    SUMMARY_FACTORIES = 3,
    MOST_JSON_ROWS = 1000,
    NAME_WIDTH = 80,
};

// The summary leaves out what has a smaller share of all tests' time, and of each one's that it shows.
static const double LEAST_SHARE = 0.02;

static const struct {
    const char *heading, *words, *key;
} PARTS[SIGHT_TEST_PARTS] = {
    [SIGHT_TEST_SETUP] = { "SET-UP", "set-up", "setup_seconds" },
    [SIGHT_TEST_TEARDOWN] = { "TEARDOWN", "teardown", "teardown_seconds" },
    [SIGHT_TEST_FIXTURES] = { "FIXTURES", "fixtures", "fixture_seconds" },
    [SIGHT_TEST_FACTORIES] = { "FACTORY", "factories", "factory_seconds" },
    [SIGHT_TEST_QUERIES] = { "DB", "queries", "query_seconds" },
    [SIGHT_TEST_SLEEPS] = { "SLEEP", "sleeps", "sleep_seconds" },
};

static bool is_notable(const struct sight_view *view, const struct sight_test *test, size_t part)
{
    return test->parts_ns[part] &&
           (view->options.show || (double)test->parts_ns[part] >= LEAST_SHARE * (double)test->ns);
}

static void write_total(const struct sight_view *view, const struct sight_test *sum, struct sight_buffer *out)
{
    const char *joint = ":";
    sight_buffer_printf(out, "%s took %s", sight_phrase_count(sum->runs, "test", "tests").text,
                        sight_amount_ns((double)sum->ns).text);
    for (size_t part = 0; part < SIGHT_TEST_PARTS; part++) {
        if (!is_notable(view, sum, part))
            continue;
        sight_buffer_printf(out, "%s %s %s (%s)", joint, PARTS[part].words,
                            sight_amount_ns((double)sum->parts_ns[part]).text,
                            sight_amount_percent((double)sum->parts_ns[part], (double)sum->ns, false).text);
        joint = ",";
    }
    sight_buffer_byte(out, '\n');
}

static struct sight_phrase location_of(const struct sight_view *view, const struct sight_test *test)
{
    return sight_phrase_line(view, sight_string(&view->profile->catalog, test->location), 0);
}

// `test` is NULL for the heading.
static void write_row(const struct sight_view *view, const struct sight_test *test, const bool *columns,
                      struct sight_buffer *out)
{
    sight_buffer_printf(out, "%8s", test ? sight_amount_ns((double)test->ns).text : "TIME");
    for (size_t part = 0; part < SIGHT_TEST_PARTS; part++) {
        if (!columns[part])
            continue;
        sight_buffer_printf(out, " %8s",
                            !test                  ? PARTS[part].heading
                            : test->parts_ns[part] ? sight_amount_ns((double)test->parts_ns[part]).text
                                                   : "-");
        if (part == SIGHT_TEST_QUERIES)
            sight_buffer_printf(out, " %7s",
                                test ? sight_amount_count((double)test->queries).text : "QUERIES");
    }
    sight_buffer_text(out, "  ");
    sight_put_text(test ? sight_string(&view->profile->catalog, test->name) : "TEST",
                   view->options.show ? SIZE_MAX : NAME_WIDTH, out);
    if (test && test->runs > 1)
        sight_buffer_printf(out, " (%s runs)", sight_amount_count((double)test->runs).text);
    if (test && test->location) {
        sight_buffer_text(out, "  ");
        sight_put_style(view, SIGHT_STYLE_FAINT, out);
        sight_put_text(location_of(view, test).text, SIZE_MAX, out);
    }
    sight_put_style(view, SIGHT_STYLE_PLAIN, out);
    sight_buffer_byte(out, '\n');
}

static void write_tests(const struct sight_view *view, const struct sight_tests *tests,
                        struct sight_buffer *out)
{
    size_t rows = SIGHT_MIN(sight_rows_wanted(view, SUMMARY_TESTS), tests->list.count);
    bool columns[SIGHT_TEST_PARTS] = { false };
    for (size_t i = 0; i < rows; i++) {
        for (size_t part = 0; part < SIGHT_TEST_PARTS; part++)
            columns[part] |= is_notable(view, &tests->list.items[i], part);
    }
    sight_put_style(view, SIGHT_STYLE_STRONG, out);
    write_row(view, NULL, columns, out);
    for (size_t i = 0; i < rows; i++)
        write_row(view, &tests->list.items[i], columns, out);
    if (tests->list.count > rows)
        sight_put_line(view, SIGHT_STYLE_FAINT, out, "and %s more, %s",
                       sight_amount_count((double)(tests->list.count - rows)).text,
                       view->options.show ? "without `--top`" : "in `--show tests`");
    sight_buffer_byte(out, '\n');
}

static void write_factories(const struct sight_view *view, const struct sight_tests *tests,
                            struct sight_buffer *out)
{
    size_t rows = SIGHT_MIN(sight_rows_wanted(view, SUMMARY_FACTORIES), tests->factories.count);
    if (!rows || !is_notable(view, &tests->sum, SIGHT_TEST_FACTORIES))
        return;
    sight_put_line(view, SIGHT_STYLE_STRONG, out, "%8s %8s %8s  FACTORY, and where it takes longest", "TOTAL",
                   "COUNT", "MEAN");
    for (size_t i = 0; i < rows; i++) {
        const struct sight_factory *factory = &tests->factories.items[i];
        struct sight_site site = sight_site_of(&view->code, factory->stack);
        sight_buffer_printf(out, "%8s %8s %8s  ", sight_amount_ns((double)factory->ns).text,
                            sight_amount_count((double)factory->runs).text,
                            sight_amount_ns((double)factory->ns / (double)SIGHT_MAX(factory->runs, 1)).text);
        sight_put_text(sight_string(&view->profile->catalog, factory->text), NAME_WIDTH, out);
        sight_buffer_text(out, *site.file ? "  " : "");
        sight_put_text(sight_phrase_line(view, site.file, site.line).text, SIZE_MAX, out);
        sight_buffer_byte(out, '\n');
    }
    sight_buffer_byte(out, '\n');
}

void sight_tests_text(const struct sight_overview *overview, struct sight_buffer *out)
{
    if (!overview->tests.list.count)
        return;
    write_total(overview->view, &overview->tests.sum, out);
    write_tests(overview->view, &overview->tests, out);
    write_factories(overview->view, &overview->tests, out);
}

static void write_times_json(const struct sight_test *test, struct sight_json *json)
{
    sight_json_uint(json, "runs", test->runs);
    sight_json_seconds(json, "seconds", test->ns);
    for (size_t part = 0; part < SIGHT_TEST_PARTS; part++)
        sight_json_seconds(json, PARTS[part].key, test->parts_ns[part]);
    sight_json_uint(json, "queries", test->queries);
}

void sight_tests_json(const struct sight_overview *overview, struct sight_json *json)
{
    const struct sight_view *view = overview->view;
    const struct sight_catalog *catalog = &view->profile->catalog;
    const struct sight_tests *tests = &overview->tests;
    size_t most = sight_rows_of(view, "tests", MOST_JSON_ROWS);
    sight_json_array(json, "tests");
    for (size_t i = 0; i < SIGHT_MIN(most, tests->list.count); i++) {
        const struct sight_test *test = &tests->list.items[i];
        sight_json_object(json, NULL);
        sight_json_string(json, "test", sight_string(catalog, test->name));
        sight_json_string(json, "location", test->location ? sight_string(catalog, test->location) : NULL);
        write_times_json(test, json);
        sight_json_end_object(json);
    }
    sight_json_end_array(json);
    sight_json_object(json, "test_totals");
    write_times_json(&tests->sum, json);
    sight_json_end_object(json);
    sight_json_array(json, "factories");
    for (size_t i = 0; i < SIGHT_MIN(most, tests->factories.count); i++) {
        const struct sight_factory *factory = &tests->factories.items[i];
        sight_json_object(json, NULL);
        sight_json_string(json, "factory", sight_string(catalog, factory->text));
        sight_json_uint(json, "count", factory->runs);
        sight_json_seconds(json, "seconds", factory->ns);
        sight_site_write_json(sight_site_of(&view->code, factory->stack), json);
        sight_json_end_object(json);
    }
    sight_json_end_array(json);
}
