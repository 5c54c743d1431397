// A table for each kind of statement. A row takes two lines: its text, then where it is run.
#include "report/findings.h"
#include "report/requests/tables.h"
#include "report/terminal.h"
#include "report/values.h"

enum {
    MOST_JSON_ROWS = 100, // of each kind
    TEXT_WIDTH = 100,
    ENDPOINT_WIDTH = 60,
    MOST_SHOWN_ENDPOINTS = 3,
    NUMBERS_WIDTH = 38,
};

// The summary leaves out a table with a smaller part of the busy time.
static const double LEAST_SHARE = 0.02;

static const struct {
    const char *title;
    size_t summary_rows;
} TABLES[SIGHT_STATEMENT_KINDS] = {
    [SIGHT_STATEMENT_QUERY] = { "SQL", 3 },
    [SIGHT_STATEMENT_REDIS] = { "REDIS", 2 },
    [SIGHT_STATEMENT_HTTP] = { "HTTP", 2 },
    // The summary has their own time among the methods.
    [SIGHT_STATEMENT_VIEW] = { "TEMPLATE, with all that it renders and calls", 0 },
};

static void put_endpoints(const struct sight_view *view, const struct sight_statement *statement,
                          struct sight_buffer *out)
{
    size_t most = view->options.show ? MOST_SHOWN_ENDPOINTS : 1;
    size_t count = 0;
    for (size_t i = 0; i < statement->use_count; i++) {
        sight_id endpoint = statement->uses[i].endpoint;
        if (!endpoint || count++ >= most)
            continue;
        sight_buffer_text(out, count == 1 ? "  in " : ", ");
        sight_put_text(sight_string(&view->profile->catalog, endpoint), ENDPOINT_WIDTH, out);
    }
    if (count > most)
        sight_buffer_printf(out, " and %zu more", count - most);
}

static void write_row(const struct sight_view *view, const struct sight_statement *statement,
                      struct sight_buffer *out)
{
    const struct sight_runs *runs = &statement->runs;
    sight_buffer_printf(out, "%8s %9s %8s %8s  %s", sight_amount_ns((double)runs->ns).text,
                        sight_amount_count((double)runs->count).text,
                        runs->count ? sight_amount_ns((double)runs->ns / (double)runs->count).text : "-",
                        runs->longest_ns ? sight_amount_ns((double)runs->longest_ns).text : "-",
                        runs->text_is_example && statement->key.text ? "such as " : "");
    bool whole = view->options.show && statement->key.text && statement->key.kind != SIGHT_STATEMENT_VIEW;
    sight_put_text(whole ? sight_string(&view->profile->catalog, statement->key.text)
                         : sight_phrase_statement(view, statement->key, TEXT_WIDTH).text,
                   SIZE_MAX, out);
    sight_buffer_printf(out, "\n%*s", NUMBERS_WIDTH, "");
    sight_put_site(view, sight_site_of(&view->code, runs->stack), out);
    put_endpoints(view, statement, out);
    sight_buffer_byte(out, '\n');
}

static void write_table(const struct sight_overview *overview, enum sight_statement_kind kind,
                        struct sight_buffer *out)
{
    const struct sight_view *view = overview->view;
    const struct sight_runs *total = &overview->statements.totals[kind];
    size_t rows = sight_rows_wanted(view, TABLES[kind].summary_rows);
    bool small = (double)total->ns < LEAST_SHARE * (double)sight_times_busy_ns(&overview->times);
    if (!total->stack || !rows || (small && !sight_rows_are_chosen(view)))
        return;
    sight_put_style(view, SIGHT_STYLE_STRONG, out);
    sight_buffer_printf(out, "%8s %9s %8s %8s  %s", "TOTAL", "COUNT", "MEAN", "LONGEST", TABLES[kind].title);
    if (kind != SIGHT_STATEMENT_VIEW)
        sight_buffer_printf(out, " (%s in %s)", sight_amount_count((double)total->count).text,
                            sight_amount_ns((double)total->ns).text);
    sight_put_style(view, SIGHT_STYLE_PLAIN, out);
    sight_buffer_byte(out, '\n');
    size_t count = 0;
    SIGHT_EACH (statement, &overview->statements.list) {
        if (statement->key.kind == kind && count++ < rows)
            write_row(view, statement, out);
    }
    if (count > rows)
        sight_put_line(view, SIGHT_STYLE_FAINT, out, "and %s more%s",
                       sight_amount_count((double)(count - rows)).text,
                       view->options.top ? ", without `--top`" : ", in `--show statements`");
    sight_buffer_byte(out, '\n');
}

void sight_statements_text(const struct sight_overview *overview, struct sight_buffer *out)
{
    for (enum sight_statement_kind kind = 0; kind < SIGHT_STATEMENT_KINDS; kind++)
        write_table(overview, kind, out);
}

void sight_statement_json(const struct sight_view *view, struct sight_statement_key key, sight_id stack,
                          struct sight_json *json)
{
    sight_json_string(json, "kind", sight_statement_kind_name(key.kind));
    sight_json_string(json, "text", key.text ? sight_string(&view->profile->catalog, key.text) : NULL);
    sight_site_write_json(sight_site_of(&view->code, stack), json);
}

static void write_json_row(const struct sight_view *view, const struct sight_statement *statement,
                           struct sight_json *json)
{
    sight_json_object(json, NULL);
    sight_statement_json(view, statement->key, statement->runs.stack, json);
    sight_json_bool(json, "text_is_example", statement->runs.text_is_example);
    sight_json_uint(json, "count", statement->runs.count);
    sight_json_seconds(json, "seconds", statement->runs.ns);
    sight_json_known_seconds(json, "max_seconds", statement->runs.longest_ns);
    sight_json_array(json, "endpoints");
    for (size_t i = 0; i < statement->use_count; i++) {
        const struct sight_statement_use *use = &statement->uses[i];
        sight_json_object(json, NULL);
        sight_json_string(json, "name",
                          use->endpoint ? sight_string(&view->profile->catalog, use->endpoint) : NULL);
        sight_json_uint(json, "count", use->runs.count);
        sight_json_seconds(json, "seconds", use->runs.ns);
        sight_json_end_object(json);
    }
    sight_json_end_array(json);
    sight_json_end_object(json);
}

void sight_statements_json(const struct sight_overview *overview, struct sight_json *json)
{
    size_t most = sight_rows_of(overview->view, "statements", MOST_JSON_ROWS);
    sight_json_array(json, "statements");
    for (enum sight_statement_kind kind = 0; kind < SIGHT_STATEMENT_KINDS; kind++) {
        size_t count = 0;
        SIGHT_EACH (statement, &overview->statements.list) {
            if (statement->key.kind == kind && count++ < most)
                write_json_row(overview->view, statement, json);
        }
    }
    sight_json_end_array(json);
}
