// What one request costs, by label; and the totals of labels that have no requests.
#include <string.h>

#include "report/requests/tables.h"
#include "report/terminal.h"
#include "report/values.h"

enum {
    MOST_LABELS = 6,
    KEY_WIDTH = 30,
    VALUE_WIDTH = 60,
};

// The summary leaves out a column of time that is a smaller part of every row's wall time.
static const double LEAST_SHARE = 0.02;

enum column {
    COLUMN_P50,
    COLUMN_P95,
    COLUMN_P99,
    COLUMN_MAX,
    COLUMN_QUEUED,
    COLUMN_WALL,
    COLUMN_CPU,
    COLUMN_STATE,                               // and one more for each further state
    COLUMN_OTHER = COLUMN_STATE + SIGHT_STATES, // what the columns before it leave of the wall time
    COLUMN_DB,
    COLUMN_QUERIES,
    COLUMN_WAITS,
    COLUMNS,
};

static const char *heading(enum column column)
{
    static const char *const headings[COLUMNS] = {
        "p50", "p95",     "p99",   "MAX", "QUEUED", "WALL", "CPU", [COLUMN_OTHER] = "other",
        "DB",  "QUERIES", "WAITS",
    };
    return headings[column] ? headings[column] : sight_state_name(column - COLUMN_STATE);
}

static const uint32_t RUNNING_STATES =
    1U << SIGHT_STATE_RUBY | 1U << SIGHT_STATE_NATIVE | 1U << SIGHT_STATE_GC;

// States are estimates of the parts of a measured duration. Where they exceed it the waits give way first,
// since a clock bears out the time that runs.
static double fit_of(const struct sight_label_group *group, enum sight_state state)
{
    uint64_t wall_ns = sight_times_wall_ns(&group->times);
    if (!group->requests || wall_ns <= group->request_ns)
        return 1;
    uint64_t running_ns = 0;
    for (size_t i = 0; i < SIGHT_STATES; i++)
        running_ns += RUNNING_STATES & 1U << i ? group->times.states_ns[i] : 0;
    if (RUNNING_STATES & 1U << state)
        return running_ns > group->request_ns ? (double)group->request_ns / (double)running_ns : 1;
    return (double)SIGHT_EXCESS(group->request_ns, running_ns) / (double)SIGHT_MAX(wall_ns - running_ns, 1);
}

// A percentile, or else the mean of a request.
static double value_of(const struct sight_label_group *group, enum column column)
{
    const struct sight_percentiles *ranks = &group->percentiles;
    uint64_t values[COLUMNS] = {
        ranks->p50_ns,       ranks->p95_ns,
        ranks->p99_ns,       ranks->max_ns,
        group->queue_ns,     group->requests ? group->request_ns : sight_times_wall_ns(&group->times),
        group->times.cpu_ns, [COLUMN_DB] = group->query_ns,
        group->queries,      group->times.waits,
    };
    memcpy(&values[COLUMN_STATE], group->times.states_ns, sizeof group->times.states_ns);
    double fit = column >= COLUMN_STATE && column < COLUMN_OTHER ? fit_of(group, column - COLUMN_STATE) : 1;
    return fit * (double)values[column] / (double)(column > COLUMN_MAX ? SIGHT_MAX(group->requests, 1) : 1);
}

// CPU stands for the states that run, unless they are shown themselves.
static double other_of(const struct sight_label_group *group, uint32_t columns)
{
    double rest = value_of(group, COLUMN_WALL) -
                  (columns >> COLUMN_STATE & RUNNING_STATES ? 0 : value_of(group, COLUMN_CPU));
    for (enum column column = COLUMN_STATE; column < COLUMN_OTHER; column++)
        rest -= columns & 1U << column ? value_of(group, column) : 0;
    return rest < 1 ? 0 : rest;
}

// CPU stands for the states that run, and QUERIES for most waits.
static bool is_notable(const struct sight_label_group *group, enum column column)
{
    if (column >= COLUMN_STATE && column < COLUMN_DB)
        return column >= COLUMN_STATE + SIGHT_STATE_STARVED && column <= COLUMN_STATE + SIGHT_STATE_IDLE &&
               value_of(group, column) > LEAST_SHARE * value_of(group, COLUMN_WALL);
    return column != COLUMN_MAX && (column != COLUMN_WAITS || !group->queries);
}

// In the summary, tests have a table of their own.
static bool has_row(const struct sight_overview *overview, const struct sight_label_group *group,
                    bool requests)
{
    const struct sight_view *view = overview->view;
    bool test = overview->tests.list.count && !view->options.show &&
                strcmp(sight_string(&view->profile->catalog, group->key), SIGHT_LABEL_TEST) == 0;
    return (group->requests > 0) == requests && !group->rest && !group->one_off && !test;
}

// A bit for each.
static uint32_t pick_columns(const struct sight_overview *overview, bool requests, size_t rows)
{
    uint32_t columns = 0;
    for (size_t i = 0; rows && i < overview->labels.count; i++) {
        const struct sight_label_group *group = &overview->labels.items[i];
        if (!has_row(overview, group, requests))
            continue;
        rows--;
        columns |= 1U << COLUMN_WALL | 1U << COLUMN_CPU;
        for (enum column column = 0; column < COLUMNS; column++) {
            if (value_of(group, column) > 0 && (overview->view->options.show || is_notable(group, column)))
                columns |= 1U << column;
        }
    }
    return columns;
}

static uint32_t add_other(const struct sight_overview *overview, bool requests, size_t rows, uint32_t columns)
{
    for (size_t i = 0; rows && i < overview->labels.count; i++) {
        const struct sight_label_group *group = &overview->labels.items[i];
        rows -= has_row(overview, group, requests);
        if (has_row(overview, group, requests) &&
            other_of(group, columns) > LEAST_SHARE * value_of(group, COLUMN_WALL))
            return columns | 1U << COLUMN_OTHER;
    }
    return columns;
}

static void write_heading(const struct sight_view *view, bool requests, uint32_t columns,
                          struct sight_buffer *out)
{
    sight_put_style(view, SIGHT_STYLE_STRONG, out);
    sight_buffer_text(out, requests ? "REQUESTS" : "");
    for (enum column column = 0; column < COLUMNS; column++) {
        if (columns & 1U << column)
            sight_buffer_printf(out, " %8s", heading(column));
    }
    sight_put_line(view, SIGHT_STYLE_STRONG, out, "  %s", requests ? "PER REQUEST" : "LABEL");
}

static void write_row(const struct sight_view *view, const struct sight_label_group *group, uint32_t columns,
                      struct sight_buffer *out)
{
    if (group->requests)
        sight_buffer_printf(out, "%8s", sight_amount_count((double)group->requests).text);
    for (enum column column = 0; column < COLUMNS; column++) {
        double value = column == COLUMN_OTHER ? other_of(group, columns) : value_of(group, column);
        struct sight_amount amount = column < COLUMN_QUERIES ? sight_amount_ns(value)
                                     : group->requests > 1   ? sight_amount_mean(value)
                                                             : sight_amount_count(value);
        if (columns & 1U << column)
            sight_buffer_printf(out, " %8s", value > 0 ? amount.text : "-");
    }
    sight_buffer_text(out, "  ");
    sight_put_text(sight_string(&view->profile->catalog, group->key), KEY_WIDTH, out);
    sight_buffer_byte(out, '=');
    sight_put_text(sight_string(&view->profile->catalog, group->value),
                   view->options.show ? SIZE_MAX : VALUE_WIDTH, out);
    sight_buffer_byte(out, '\n');
}

static void write_table(const struct sight_overview *overview, bool requests, struct sight_buffer *out)
{
    const struct sight_view *view = overview->view;
    size_t most = sight_rows_wanted(view, MOST_LABELS);
    uint32_t columns = add_other(overview, requests, most, pick_columns(overview, requests, most));
    if (!columns)
        return;
    write_heading(view, requests, columns, out);
    size_t count = 0;
    for (size_t i = 0; i < overview->labels.count; i++) {
        const struct sight_label_group *group = &overview->labels.items[i];
        if (has_row(overview, group, requests) && count++ < most)
            write_row(view, group, columns, out);
    }
    if (count > most)
        sight_put_line(view, SIGHT_STYLE_FAINT, out, "and more%s",
                       view->options.top ? ", without `--top`" : ", in `--show requests`");
    sight_buffer_byte(out, '\n');
}

void sight_labels_text(const struct sight_overview *overview, struct sight_buffer *out)
{
    write_table(overview, true, out);
    write_table(overview, false, out);
}

void sight_labels_json(const struct sight_overview *overview, struct sight_json *json)
{
    const struct sight_catalog *catalog = &overview->view->profile->catalog;
    sight_json_array(json, "labels");
    for (size_t i = 0; i < overview->labels.count; i++) {
        const struct sight_label_group *group = &overview->labels.items[i];
        sight_json_object(json, NULL);
        sight_json_string(json, "key", sight_string(catalog, group->key));
        sight_json_string(json, "value", group->rest ? NULL : sight_string(catalog, group->value));
        sight_json_uint(json, "requests", group->requests);
        sight_json_seconds(json, "request_seconds", group->request_ns);
        sight_json_known_seconds(json, "p50_seconds", group->percentiles.p50_ns);
        sight_json_known_seconds(json, "p95_seconds", group->percentiles.p95_ns);
        sight_json_known_seconds(json, "p99_seconds", group->percentiles.p99_ns);
        sight_json_known_seconds(json, "max_seconds", group->percentiles.max_ns);
        sight_json_known_seconds(json, "queue_seconds", group->queue_ns);
        sight_json_uint(json, "queries", group->queries);
        sight_json_seconds(json, "query_seconds", group->query_ns);
        sight_json_times(json, &group->times);
        sight_json_end_object(json);
    }
    sight_json_end_array(json);
}
