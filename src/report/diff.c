#include "report/diff.h"

#include <stdio.h>

#include "analysis/phrases.h"
#include "base/clock.h"
#include "export/flamegraph.h"
#include "report/findings.h"
#include "report/html/page.h"
#include "report/memory/holder_changes.h"
#include "report/terminal.h"
#include "report/values.h"

enum {
    MOST_ROWS = 20,
    NOISE_ROWS = 3,
    MOST_JSON_ROWS = 500,
    NAME_WIDTH = 60,
    NUMBERS_WIDTH = 53,
};

static const double NOTABLY_LONGER = 1.2;

static struct sight_amount amount_of(const struct sight_diff *diff, double value)
{
    return sight_amount(sight_metrics[diff->after.options.metric].unit, value);
}

static struct sight_amount with_sign(const struct sight_change *change, struct sight_amount size)
{
    struct sight_amount amount;
    snprintf(amount.text, sizeof amount.text, "%c%.30s", change->after < change->before ? '-' : '+',
             size.text);
    return amount;
}

static struct sight_amount percent_of(const struct sight_change *change, bool tenths)
{
    if (change->before <= 0 && change->after > 0)
        return (struct sight_amount){ "new" };
    return with_sign(change, sight_amount_percent(sight_change_size(change), change->before, tenths));
}

// The columns that endpoints and methods share. Without `compared`, the change is left blank.
static void write_numbers(const struct sight_diff *diff, const struct sight_change *change, bool compared,
                          struct sight_buffer *out)
{
    const struct sight_view *view = &diff->after;
    sight_buffer_printf(out, "%10s %10s ", change->before > 0 ? amount_of(diff, change->before).text : "-",
                        change->after > 0 ? amount_of(diff, change->after).text : "-");
    sight_put_style(view,
                    !change->significant             ? SIGHT_STYLE_FAINT
                    : change->after > change->before ? SIGHT_STYLE_ALERT
                                                     : SIGHT_STYLE_GOOD,
                    out);
    sight_buffer_printf(out, "%11s %6s",
                        compared ? with_sign(change, amount_of(diff, sight_change_size(change))).text : "",
                        compared ? percent_of(change, false).text : "");
    sight_put_style(view, SIGHT_STYLE_PLAIN, out);
    sight_buffer_printf(out, " %10s  ", change->noise > 0 ? amount_of(diff, change->noise).text : "-");
}

static void write_heading(const struct sight_diff *diff, const char *title, struct sight_buffer *out)
{
    sight_buffer_byte(out, '\n');
    sight_put_line(&diff->after, SIGHT_STYLE_STRONG, out, "%10s %10s %11s %6s %10s  %s", "BEFORE", "AFTER",
                   "CHANGE", "", "NOISE", title);
}

static void write_side(const struct sight_diff *diff, enum sight_side side, struct sight_buffer *out)
{
    const struct sight_view *view = side == SIGHT_BEFORE ? &diff->before : &diff->after;
    const struct sight_totals *totals = side == SIGHT_BEFORE ? &diff->before_totals : &diff->after_totals;
    struct sight_date window = sight_phrase_window(view);
    sight_put_line(view, SIGHT_STYLE_FAINT, out, "%-7s %s%s%s, %s",
                   side == SIGHT_BEFORE ? "Before:" : "After:", window.text, *window.text ? ", " : "",
                   sight_amount_ns((double)(view->to_ns - view->from_ns)).text,
                   sight_phrase_count(totals->sample_sum, "sample", "samples").text);
}

static void write_headline(const struct sight_diff *diff, struct sight_buffer *out)
{
    const struct sight_view *view = &diff->after;
    const struct sight_change *total = &diff->total;
    sight_put_line(view, SIGHT_STYLE_STRONG, out, "%s%s: %s before, %s after (%s%s)",
                   sight_metrics[view->options.metric].title, diff->per_request ? " per request" : "",
                   amount_of(diff, total->before).text, amount_of(diff, total->after).text,
                   percent_of(total, true).text,
                   total->noise > sight_change_size(total) ? ", within the noise" : "");
    if (sight_view_is_of_dumps(view))
        return;
    write_side(diff, SIGHT_BEFORE, out);
    write_side(diff, SIGHT_AFTER, out);
    if (diff->per_request)
        sight_put_line(
            view, SIGHT_STYLE_FAINT, out,
            "Both at the later mix of endpoints. Outside requests, and not compared: %s before, %s after.",
            amount_of(diff, (double)diff->traffic.outside[SIGHT_BEFORE]).text,
            amount_of(diff, (double)diff->traffic.outside[SIGHT_AFTER]).text);
}

static bool is_compared(const struct sight_endpoint_change *endpoint)
{
    return endpoint->requests[SIGHT_BEFORE] && endpoint->requests[SIGHT_AFTER];
}

static void write_endpoint(const struct sight_diff *diff, const struct sight_endpoint_change *endpoint,
                           struct sight_buffer *out)
{
    const struct sight_view *view = &diff->after;
    write_numbers(diff, &endpoint->cost, is_compared(endpoint), out);
    sight_put_text(sight_string(&view->profile->catalog, endpoint->name), NAME_WIDTH, out);
    sight_buffer_printf(out, "  (%s, then %s)\n",
                        sight_phrase_count(endpoint->requests[SIGHT_BEFORE], "request", "requests").text,
                        sight_amount_count((double)endpoint->requests[SIGHT_AFTER]).text);
    if (endpoint->culprit) {
        sight_buffer_printf(out, "%*smostly in ", NUMBERS_WIDTH + 2, "");
        sight_put_site(view, sight_site_at(&view->code, endpoint->culprit), out);
        sight_buffer_byte(out, '\n');
    }
}

// A wait that grew costs no CPU time.
static void write_longer_requests(const struct sight_diff *diff, struct sight_buffer *out)
{
    size_t rows = 0;
    SIGHT_EACH (endpoint, &diff->endpoints) {
        const struct sight_change *duration = &endpoint->duration_ns;
        if (diff->after.options.metric != SIGHT_METRIC_CPU || !duration->significant ||
            duration->after - duration->before < 2 * (endpoint->cost.after - endpoint->cost.before) ||
            duration->after < NOTABLY_LONGER * duration->before || rows++ >= NOISE_ROWS)
            continue;
        sight_put_text(sight_string(&diff->after.profile->catalog, endpoint->name), NAME_WIDTH, out);
        sight_buffer_printf(out, " went from %s to %s, mostly off the CPU: `--metric wall` shows where.\n",
                            sight_amount_ns(duration->before).text, sight_amount_ns(duration->after).text);
    }
}

static void write_endpoints(const struct sight_diff *diff, struct sight_buffer *out)
{
    write_heading(diff, "ONE REQUEST OF", out);
    size_t rows = 0;
    SIGHT_EACH (endpoint, &diff->endpoints) {
        if (rows++ == MOST_ROWS) {
            sight_put_line(&diff->after, SIGHT_STYLE_FAINT, out, "and more, with -f json");
            break;
        }
        write_endpoint(diff, endpoint, out);
    }
    write_longer_requests(diff, out);
}

static const char *section_of(const struct sight_method_change *method)
{
    if (!method->value.significant)
        return "WITHIN THE NOISE, OR TOO SMALL TO MATTER";
    return method->application ? "CHANGED IN THE APPLICATION" : "CHANGED INSIDE GEMS AND RUBY";
}

static void write_methods(const struct sight_diff *diff, struct sight_buffer *out)
{
    const struct sight_view *view = &diff->after;
    if (!diff->methods.count || !diff->methods.items->value.significant)
        sight_buffer_text(out, "\nNo method changed by more than the sampling noise.\n");
    const char *section = NULL;
    size_t rows = 0;
    SIGHT_EACH (method, &diff->methods) {
        if (method->value.before == method->value.after)
            break;
        if (section_of(method) != section) {
            section = section_of(method);
            rows = 0;
            write_heading(diff, section, out);
        }
        if (rows++ < (method->value.significant ? MOST_ROWS : NOISE_ROWS)) {
            write_numbers(diff, &method->value, true, out);
            sight_put_function(view, sight_string(&view->profile->catalog, method->name), method->function,
                               method->line, out);
            sight_buffer_byte(out, '\n');
        } else if (method->value.significant && rows == MOST_ROWS + 1) {
            sight_put_line(view, SIGHT_STYLE_FAINT, out, "and more, with -f json");
        }
    }
}

static bool write_table(const struct sight_diff *diff, struct sight_buffer *out, struct sight_error *err)
{
    write_headline(diff, out);
    if (diff->per_request)
        write_endpoints(diff, out);
    if (diff->after.options.metric == SIGHT_METRIC_RETAINED_BYTES)
        sight_holder_changes_text(diff, out);
    else
        write_methods(diff, out);
    return !out->failed || sight_fail_memory(err);
}

static void write_value(struct sight_json *json, const char *key, enum sight_unit unit, double value)
{
    if (unit == SIGHT_UNIT_NANOSECONDS)
        sight_json_number(json, key, value / (double)SIGHT_SECOND, 9);
    else
        sight_json_number(json, key, value, 2);
}

static void write_change(const struct sight_change *change, enum sight_unit unit, struct sight_json *json)
{
    write_value(json, "before", unit, change->before);
    write_value(json, "after", unit, change->after);
    write_value(json, "change", unit, change->after - change->before);
    sight_json_number(json, "change_percent", sight_change_percent(change), 2);
    write_value(json, "noise", unit, change->noise);
    sight_json_bool(json, "significant", change->significant);
}

static void write_endpoint_json(const struct sight_diff *diff, const struct sight_endpoint_change *endpoint,
                                struct sight_json *json)
{
    const struct sight_view *view = &diff->after;
    sight_json_object(json, NULL);
    sight_json_string(json, "endpoint", sight_string(&view->profile->catalog, endpoint->name));
    sight_json_uint(json, "requests_before", endpoint->requests[SIGHT_BEFORE]);
    sight_json_uint(json, "requests_after", endpoint->requests[SIGHT_AFTER]);
    write_change(&endpoint->cost, sight_metrics[view->options.metric].unit, json);
    write_value(json, "seconds_before", SIGHT_UNIT_NANOSECONDS, endpoint->duration_ns.before);
    write_value(json, "seconds_after", SIGHT_UNIT_NANOSECONDS, endpoint->duration_ns.after);
    if (endpoint->culprit) {
        sight_json_object(json, "culprit");
        sight_site_write_json(sight_site_at(&view->code, endpoint->culprit), json);
        sight_json_end_object(json);
    }
    sight_json_end_object(json);
}

bool sight_diff_write_json(const struct sight_diff *diff, struct sight_buffer *out, struct sight_error *err)
{
    enum sight_metric metric = diff->after.options.metric;
    enum sight_unit unit = sight_metrics[metric].unit;
    struct sight_json json = { .out = out, .indented_levels = 2 };
    sight_json_object(&json, NULL);
    sight_json_string(&json, "metric", sight_metric_name(metric));
    sight_json_unit(&json, metric);
    sight_json_bool(&json, "per_request", diff->per_request);
    write_change(&diff->total, unit, &json);
    sight_json_array(&json, "endpoints");
    SIGHT_EACH (endpoint, &diff->endpoints)
        write_endpoint_json(diff, endpoint, &json);
    sight_json_end_array(&json);
    bool by_holder = metric == SIGHT_METRIC_RETAINED_BYTES;
    if (by_holder)
        sight_holder_changes_json(diff, &json);
    sight_json_array(&json, "methods");
    for (size_t i = 0; !by_holder && i < diff->methods.count && i < MOST_JSON_ROWS; i++) {
        const struct sight_method_change *method = &diff->methods.items[i];
        sight_json_object(&json, NULL);
        sight_json_function(&json, &diff->after, method->name, method->function, method->line);
        write_change(&method->value, unit, &json);
        write_value(&json, "total_before", unit, method->before_total);
        write_value(&json, "total_after", unit, method->after_total);
        sight_json_end_object(&json);
    }
    sight_json_end_array(&json);
    sight_json_end_object(&json);
    sight_buffer_byte(out, '\n');
    return !out->failed || sight_fail_memory(err);
}

static bool write_flamegraph(const struct sight_diff *diff, struct sight_buffer *out, struct sight_error *err)
{
    struct sight_tree tree;
    bool drawn = sight_tree_init(&tree, &diff->after, &diff->after_totals, &diff->before_totals, err) &&
                 sight_flamegraph_write(&diff->after, &tree, out, err);
    sight_tree_deinit(&tree);
    return drawn;
}

static bool write_html(const struct sight_diff *diff, struct sight_buffer *out, struct sight_error *err)
{
    struct sight_buffer json = { 0 };
    bool written =
        sight_diff_write_json(diff, &json, err) &&
        sight_html_write(&diff->after, &(struct sight_page_change){ diff, sight_buffer_string(&json) }, out,
                         err);
    sight_buffer_deinit(&json);
    return written;
}

const struct sight_diff_format sight_diff_formats[] = {
    { "summary", write_table },
    { "json", sight_diff_write_json },
    { "html", write_html },
    { "flamegraph", write_flamegraph },
    { 0 },
};
