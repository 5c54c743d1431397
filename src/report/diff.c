#include "report/diff.h"

#include <math.h>
#include <stdio.h>

#include "analysis/phrases.h"
#include "export/flamegraph.h"
#include "report/terminal.h"
#include "report/values.h"

enum {
    MOST_ROWS = 20,
    NOISE_ROWS = 3,
    MOST_JSON_ROWS = 500,
};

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

static double size_of(const struct sight_change *change)
{
    return fabs((double)change->after - (double)change->before);
}

static struct sight_amount percent_of(const struct sight_change *change, bool tenths)
{
    if (!change->before && change->after)
        return (struct sight_amount){ "new" };
    return with_sign(change, sight_amount_percent(size_of(change), (double)change->before, tenths));
}

static void write_row(const struct sight_diff *diff, const struct sight_change *change,
                      struct sight_buffer *out)
{
    const struct sight_view *view = &diff->after;
    sight_buffer_printf(out, "%10s %10s ",
                        change->before ? amount_of(diff, (double)change->before).text : "-",
                        change->after ? amount_of(diff, (double)change->after).text : "-");
    sight_put_style(view,
                    !change->significant             ? SIGHT_STYLE_FAINT
                    : change->after > change->before ? SIGHT_STYLE_ALERT
                                                     : SIGHT_STYLE_GOOD,
                    out);
    sight_buffer_printf(out, "%11s %6s", with_sign(change, amount_of(diff, size_of(change))).text,
                        percent_of(change, false).text);
    sight_put_style(view, SIGHT_STYLE_PLAIN, out);
    sight_buffer_printf(out, " %10s  ", change->noise > 0 ? amount_of(diff, change->noise).text : "-");
    sight_put_function(view, sight_string(&view->profile->catalog, change->name), change->function,
                       change->line, out);
    sight_buffer_byte(out, '\n');
}

static const char *section_of(const struct sight_change *change)
{
    if (!change->significant)
        return "WITHIN THE NOISE, OR TOO SMALL TO MATTER";
    return change->application ? "CHANGED IN THE APPLICATION" : "CHANGED INSIDE GEMS AND RUBY";
}

static void write_headline(const struct sight_diff *diff, struct sight_buffer *out)
{
    const struct sight_view *view = &diff->after;
    const struct sight_change *total = &diff->total;
    sight_put_line(view, SIGHT_STYLE_STRONG, out, "%s: %s before, %s after (%s%s)",
                   sight_metrics[view->options.metric].title, amount_of(diff, (double)total->before).text,
                   amount_of(diff, (double)total->after).text, percent_of(total, true).text,
                   total->noise > size_of(total) ? ", within the noise" : "");
    sight_put_line(view, SIGHT_STYLE_FAINT, out, "Recorded for %s (%s) and %s (%s)",
                   sight_amount_ns((double)(diff->before.to_ns - diff->before.from_ns)).text,
                   sight_phrase_count(diff->before_totals.sample_sum, "sample", "samples").text,
                   sight_amount_ns((double)(view->to_ns - view->from_ns)).text,
                   sight_phrase_count(diff->after_totals.sample_sum, "sample", "samples").text);
}

static bool write_table(const struct sight_diff *diff, struct sight_buffer *out, struct sight_error *err)
{
    write_headline(diff, out);
    if (!diff->changes.count || !diff->changes.items->significant)
        sight_buffer_text(out, "\nNo method changed by more than the sampling noise.\n");
    const char *section = NULL;
    size_t rows = 0;
    SIGHT_EACH (change, &diff->changes) {
        if (change->before == change->after)
            break;
        if (section_of(change) != section) {
            section = section_of(change);
            rows = 0;
            sight_buffer_byte(out, '\n');
            sight_put_line(&diff->after, SIGHT_STYLE_STRONG, out, "%10s %10s %11s %6s %10s  %s", "BEFORE",
                           "AFTER", "CHANGE", "", "NOISE", section);
        }
        if (rows++ < (change->significant ? MOST_ROWS : NOISE_ROWS))
            write_row(diff, change, out);
        else if (change->significant && rows == MOST_ROWS + 1)
            sight_put_line(&diff->after, SIGHT_STYLE_FAINT, out, "and more, with -f json");
    }
    return !out->failed || sight_fail_memory(err);
}

static void write_change(const struct sight_change *change, enum sight_metric metric, struct sight_json *json)
{
    double scale = sight_metrics[metric].unit == SIGHT_UNIT_NANOSECONDS ? 1e9 : 1;
    sight_json_value(json, "before", metric, change->before);
    sight_json_value(json, "after", metric, change->after);
    sight_json_number(json, "change", ((double)change->after - (double)change->before) / scale, 9);
    sight_json_number(json, "change_percent", sight_change_percent(change), 2);
    sight_json_number(json, "noise", change->noise / scale, scale > 1 ? 9 : 0);
    sight_json_bool(json, "significant", change->significant);
}

static bool write_json(const struct sight_diff *diff, struct sight_buffer *out, struct sight_error *err)
{
    enum sight_metric metric = diff->after.options.metric;
    struct sight_json json = { .out = out, .indented_levels = 2 };
    sight_json_object(&json, NULL);
    sight_json_string(&json, "metric", sight_metric_name(metric));
    sight_json_unit(&json, metric);
    write_change(&diff->total, metric, &json);
    sight_json_array(&json, "methods");
    for (size_t i = 0; i < diff->changes.count && i < MOST_JSON_ROWS; i++) {
        const struct sight_change *change = &diff->changes.items[i];
        sight_json_object(&json, NULL);
        sight_json_function(&json, &diff->after, change->name, change->function, change->line);
        write_change(change, metric, &json);
        sight_json_value(&json, "total_before", metric, change->before_total);
        sight_json_value(&json, "total_after", metric, change->after_total);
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

const struct sight_diff_format sight_diff_formats[] = {
    { "summary", write_table },
    { "json", write_json },
    { "flamegraph", write_flamegraph },
    { 0 },
};
