// For each endpoint, its slowest requests beside its median ones.
#include <math.h>

#include "report/findings.h"
#include "report/requests/tables.h"
#include "report/terminal.h"
#include "report/values.h"

enum {
    MOST_ENDPOINTS = 5,
    MOST_CAUSES = 4, // of each kind
    TEXT_WIDTH = 100,
    ENDPOINT_WIDTH = 80,
    NUMBERS_WIDTH = 29,
};

static const double LEAST_STATE_SHARE = 0.05; // of the excess

static void put_contrast(struct sight_contrast ns, struct sight_buffer *out)
{
    sight_buffer_printf(out, "%9s %8s %8s  ", sight_amount_ns(sight_contrast_excess(ns)).text,
                        sight_amount_ns(ns.slow).text, ns.median > 0 ? sight_amount_ns(ns.median).text : "-");
}

static void put_heading(const struct sight_view *view, const char *title, struct sight_buffer *out)
{
    sight_put_line(view, SIGHT_STYLE_STRONG, out, "%9s %8s %8s  %s", "EXTRA", "SLOWEST", "MEDIAN", title);
}

static void write_methods(const struct sight_view *view, const struct sight_tail *tail,
                          struct sight_buffer *out)
{
    if (tail->methods.count)
        put_heading(view, "METHOD", out);
    for (size_t i = 0; i < tail->methods.count && i < MOST_CAUSES; i++) {
        const struct sight_tail_method *method = &tail->methods.items[i];
        put_contrast(method->ns, out);
        if (method->role == SIGHT_TAIL_HOLDER)
            sight_buffer_printf(out, "waiting for %s, held in ",
                                method->state == SIGHT_STATE_GVL ? "the GVL" : "a lock");
        sight_put_site(view, sight_site_of(&view->code, method->stack), out);
        if (method->role != SIGHT_TAIL_HOLDER)
            sight_buffer_printf(out, "  (%s%s)", sight_state_name(method->state),
                                method->role == SIGHT_TAIL_CALLER ? ", in the methods that it calls" : "");
        sight_buffer_byte(out, '\n');
    }
}

static void write_statements(const struct sight_view *view, const struct sight_tail *tail,
                             struct sight_buffer *out)
{
    if (tail->statements.count)
        put_heading(view, "STATEMENT", out);
    for (size_t i = 0; i < tail->statements.count && i < MOST_CAUSES; i++) {
        const struct sight_tail_statement *statement = &tail->statements.items[i];
        put_contrast(statement->ns, out);
        sight_put_text(sight_phrase_statement(view, statement->key, TEXT_WIDTH).text, SIZE_MAX, out);
        sight_buffer_printf(out, "\n%*s%s runs against %s, from ", NUMBERS_WIDTH, "",
                            sight_amount_mean(statement->count.slow).text,
                            statement->count.median > 0 ? sight_amount_mean(statement->count.median).text
                                                        : "none");
        sight_put_site(view, sight_site_of(&view->code, statement->stack), out);
        sight_buffer_byte(out, '\n');
    }
}

static bool is_notable(const struct sight_tail *tail, struct sight_contrast ns)
{
    return sight_contrast_excess(ns) >= LEAST_STATE_SHARE * sight_contrast_excess(tail->ns);
}

static void write_states(const struct sight_view *view, const struct sight_tail *tail,
                         struct sight_buffer *out)
{
    bool begun = false;
    for (size_t state = 0; state < SIGHT_STATES; state++) {
        if (!is_notable(tail, tail->states_ns[state]))
            continue;
        if (!begun)
            put_heading(view, "STATE", out);
        begun = true;
        put_contrast(tail->states_ns[state], out);
        sight_buffer_printf(out, "%s\n", sight_state_name(state));
    }
    if (is_notable(tail, tail->queue_ns))
        sight_buffer_printf(out, "Before that, they were queued for %s against %s.\n",
                            sight_amount_ns(tail->queue_ns.slow).text,
                            sight_amount_ns(tail->queue_ns.median).text);
}

static void write_tail(const struct sight_view *view, const struct sight_tail *tail, struct sight_buffer *out)
{
    sight_put_style(view, SIGHT_STYLE_STRONG, out);
    sight_put_text(sight_string(&view->profile->catalog, tail->endpoint), ENDPOINT_WIDTH, out);
    sight_put_line(view, SIGHT_STYLE_STRONG, out, ": the slowest 5%% of %s take %s, and the median ones %s",
                   sight_phrase_count(tail->requests, "request", "requests").text,
                   sight_amount_ns(tail->ns.slow).text, sight_amount_ns(tail->ns.median).text);
    if (!sight_tail_is_flat(tail)) {
        write_methods(view, tail, out);
        write_statements(view, tail, out);
        write_states(view, tail, out);
    }
    if (!tail->methods.count && !tail->statements.count)
        sight_put_line(view, SIGHT_STYLE_FAINT, out, "%s",
                       sight_tail_is_flat(tail) ? "That is too little difference to look into."
                                                : "No method or statement stands out: the extra time is "
                                                  "spread, or within the noise of sampling.");
    sight_buffer_byte(out, '\n');
}

void sight_tail_text(const struct sight_overview *overview, struct sight_buffer *out)
{
    const struct sight_view *view = overview->view;
    const struct sight_tails *tails = &overview->tails;
    size_t count = SIGHT_MIN(tails->list.count, sight_rows_wanted(view, MOST_ENDPOINTS));
    for (size_t i = 0; i < count; i++)
        write_tail(view, &tails->list.items[i], out);
    if (count < tails->list.count)
        sight_buffer_printf(
            out, "And %s, which `--top` adds.\n\n",
            sight_phrase_count(tails->list.count - count, "more endpoint", "more endpoints").text);
    if (tails->small_endpoints)
        sight_buffer_printf(out, "%s fewer than %d requests, too few for a tail.\n\n",
                            sight_phrase_count(tails->small_endpoints, "endpoint has", "endpoints have").text,
                            SIGHT_TAIL_LEAST_REQUESTS);
    else if (!count)
        sight_buffer_printf(out, "No requests %s.\n\n",
                            sight_view_is_filtered(view)
                                ? "pass the filters; --method and labels set inside a request select none"
                                : "were recorded. The Rails, Rack and job integrations count them");
}

static void write_contrast(struct sight_contrast ns, struct sight_json *json)
{
    sight_json_seconds(json, "slow_seconds", (uint64_t)round(ns.slow));
    sight_json_seconds(json, "median_seconds", (uint64_t)round(ns.median));
}

static void write_contrast_object(const char *key, struct sight_contrast ns, struct sight_json *json)
{
    sight_json_object(json, key);
    write_contrast(ns, json);
    sight_json_end_object(json);
}

static void write_json_causes(const struct sight_view *view, const struct sight_tail *tail,
                              struct sight_json *json)
{
    static const char *const roles[] = { "site", "caller", "holder" };
    sight_json_array(json, "methods");
    SIGHT_EACH (method, &tail->methods) {
        sight_json_object(json, NULL);
        sight_site_write_json(sight_site_of(&view->code, method->stack), json);
        sight_json_string(json, "role", roles[method->role]);
        sight_json_string(json, "state", sight_state_name(method->state));
        write_contrast(method->ns, json);
        sight_json_end_object(json);
    }
    sight_json_end_array(json);
    sight_json_array(json, "statements");
    SIGHT_EACH (statement, &tail->statements) {
        sight_json_object(json, NULL);
        sight_statement_json(view, statement->key, statement->stack, json);
        write_contrast(statement->ns, json);
        sight_json_number(json, "slow_count", statement->count.slow, 2);
        sight_json_number(json, "median_count", statement->count.median, 2);
        sight_json_end_object(json);
    }
    sight_json_end_array(json);
}

void sight_tail_json(const struct sight_overview *overview, struct sight_json *json)
{
    const struct sight_view *view = overview->view;
    if (!view->options.tail)
        return;
    sight_json_array(json, "tail");
    SIGHT_EACH (tail, &overview->tails.list) {
        sight_json_object(json, NULL);
        sight_json_string(json, "endpoint", sight_string(&view->profile->catalog, tail->endpoint));
        sight_json_uint(json, "requests", tail->requests);
        write_contrast(tail->ns, json);
        write_json_causes(view, tail, json);
        sight_json_object(json, "states");
        for (size_t state = 0; state < SIGHT_STATES; state++) {
            if (tail->states_ns[state].slow + tail->states_ns[state].median > 0)
                write_contrast_object(sight_state_name(state), tail->states_ns[state], json);
        }
        sight_json_end_object(json);
        write_contrast_object("queue", tail->queue_ns, json);
        sight_json_end_object(json);
    }
    sight_json_end_array(json);
}
