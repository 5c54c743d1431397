#include <stdio.h>
#include <string.h>

#include "analysis/phrases.h"
#include "report/screen/holdups.h"
#include "report/summary.h"
#include "report/terminal.h"

enum {
    MOST_METHODS = 12,
    MOST_APPLICATION_METHODS = 8,
    MOST_SITES = 3,
    FEW_SAMPLES = 50,
};

// Smaller shares get no row.
static const double LEAST_METHOD_SHARE = 0.005;
static const double LEAST_SITE_SHARE = 0.02;

static size_t count_rows(const struct sight_overview *overview, size_t from, size_t to, size_t most)
{
    size_t count = 0;
    for (; from + count < to && count < most; count++) {
        uint64_t value = sight_method_value(overview->view, &overview->methods.items[from + count], NULL);
        bool small = (from || count) && (double)value < LEAST_METHOD_SHARE * (double)overview->outline.sum;
        if (!sight_rows_are_chosen(overview->view) && (!value || small))
            break;
    }
    return count;
}

static void write_methods(const struct sight_overview *overview, size_t from, size_t count,
                          struct sight_buffer *out)
{
    const struct sight_view *view = overview->view;
    double sum = (double)overview->outline.sum;
    for (size_t i = from; i < from + count; i++) {
        const struct sight_method *method = &overview->methods.items[i];
        uint64_t value = sight_method_value(view, method, NULL);
        sight_buffer_printf(out, "%7s %7s  ", sight_amount_percent((double)value, sum, true).text,
                            sight_amount_percent((double)method->total, sum, true).text);
        sight_put_function(view, sight_string(&view->profile->catalog, method->name), method->function,
                           method->line, out);
        if (view->options.metric >= SIGHT_METRIC_ALLOC_OBJECTS)
            sight_put_margin(view, method->even_samples, out);
        sight_buffer_byte(out, '\n');
    }
}

static struct sight_phrase describe_total(const struct sight_overview *overview)
{
    uint64_t samples = overview->outline.sample_sum;
    bool few = samples && samples < FEW_SAMPLES;
    struct sight_phrase phrase;
    snprintf(
        phrase.text, sizeof phrase.text, "%s%s%.40s",
        sight_amount(sight_metrics[overview->view->options.metric].unit, (double)overview->outline.sum).text,
        few ? ", only " : "", few ? sight_phrase_count(samples, "sample", "samples").text : "");
    size_t size = strlen(phrase.text);
    if (overview->resting_ns)
        snprintf(phrase.text + size, sizeof phrase.text - size, ", without %s idle",
                 sight_amount_ns((double)overview->resting_ns).text);
    return phrase;
}

void sight_summary_methods(const struct sight_overview *overview, struct sight_buffer *out)
{
    const struct sight_view *view = overview->view;
    // Its stacks are paths, which the table of holders has.
    if (view->options.metric == SIGHT_METRIC_RETAINED_BYTES && overview->outline.sum)
        return;
    const struct sight_metric_info *metric = &sight_metrics[view->options.metric];
    struct sight_phrase sum = describe_total(overview);
    size_t split = overview->application_method_count;
    // Findings and other tables come first for room on the screen.
    size_t most = overview->findings.list.count > 1 || overview->processes.count > 1 ? MOST_METHODS * 2 / 3
                                                                                     : MOST_METHODS;
    size_t ours = count_rows(overview, 0, split,
                             sight_rows_wanted(view, most * MOST_APPLICATION_METHODS / MOST_METHODS));
    size_t theirs =
        count_rows(overview, split, overview->methods.count,
                   sight_rows_wanted(view, ours > 1 ? SIGHT_MIN(most - ours, MOST_SITES + 1) : most - ours));
    if (ours)
        sight_put_line(view, SIGHT_STYLE_STRONG, out,
                       "%7s %7s  %s (%s) in the application, its library calls included", "SELF", "TOTAL",
                       metric->title, sum.text);
    write_methods(overview, 0, ours, out);
    if (theirs && ours)
        sight_put_line(view, SIGHT_STYLE_STRONG, out, "%7s %7s  %s inside gems and Ruby", "SELF", "TOTAL",
                       metric->title);
    else if (theirs)
        sight_put_line(view, SIGHT_STYLE_STRONG, out, "%7s %7s  %s (%s)", "SELF", "TOTAL", metric->title,
                       sum.text);
    write_methods(overview, split, theirs, out);
    sight_put_lines(&overview->emptiness, "", out);
    sight_buffer_byte(out, '\n');
}

static size_t count_sites(const struct sight_blame *sites)
{
    if (sight_rows_are_chosen(sites->view))
        return SIGHT_MIN(sites->methods.count, sight_rows_wanted(sites->view, MOST_SITES));
    size_t count = 0;
    while (count < sites->methods.count && count < MOST_SITES &&
           (double)sites->methods.items[count].value >= (count ? LEAST_SITE_SHARE * (double)sites->value : 0))
        count++;
    return count;
}

static void write_wait(const struct sight_view *view, const struct sight_charge *wait, const char *column,
                       struct sight_buffer *out)
{
    sight_buffer_printf(out, "%8s %7s %8s %6s  ", sight_amount_ns((double)wait->value).text,
                        wait->count ? sight_amount_count((double)wait->count).text : "-",
                        wait->count ? sight_amount_ns((double)wait->value / (double)wait->count).text : "-",
                        column);
    sight_put_site(view, sight_site_of(&view->code, wait->stack), out);
}

void sight_summary_waits(const struct sight_overview *overview, struct sight_buffer *out)
{
    const struct sight_blame *waits = &overview->waits;
    const struct sight_view *view = overview->view;
    bool small =
        waits->value <= overview->times.cpu_ns / 4 || waits->value <= (view->to_ns - view->from_ns) / 20;
    if (!waits->value || (small && !sight_rows_are_chosen(view)))
        return;
    sight_put_line(overview->view, SIGHT_STYLE_STRONG, out, "%8s %7s %8s %6s  WHERE", "WAITED", "WAITS",
                   "MEAN", "FOR");
    for (size_t i = 0; i < count_sites(waits); i++) {
        const struct sight_charge *wait = &waits->methods.items[i];
        write_wait(overview->view, wait, sight_wait_name(overview, wait), out);
        const char *caller = sight_string(&overview->view->profile->catalog,
                                          overview->view->code.stacks[wait->stack].caller_method);
        if (*caller && *caller != '<') {
            sight_buffer_text(out, "  from ");
            sight_put_text(caller, 60, out);
        }
        sight_buffer_byte(out, '\n');
    }
    sight_buffer_byte(out, '\n');
}

void sight_summary_fibers(const struct sight_overview *overview, struct sight_buffer *out)
{
    const struct sight_blame *waits = &overview->fiber_waits;
    if (!waits->value)
        return;
    sight_put_line(overview->view, SIGHT_STYLE_STRONG, out, "%8s %7s %8s %6s  FIBERS SUSPENDED IN", "WAITED",
                   "WAITS", "MEAN", "SHARE");
    for (size_t i = 0; i < count_sites(waits); i++) {
        const struct sight_charge *wait = &waits->methods.items[i];
        write_wait(overview->view, wait,
                   sight_amount_percent((double)wait->value, (double)waits->value, true).text, out);
        sight_buffer_byte(out, '\n');
    }
    sight_buffer_byte(out, '\n');
}

static void write_objects(const struct sight_blame *sites, const struct sight_charge *site,
                          struct sight_buffer *out)
{
    const struct sight_view *view = sites->view;
    bool has_site = site->stack != view->unsampled || !sight_view_is_of_dumps(view);
    sight_buffer_printf(out, "%8s %6s %13s  ", sight_amount_bytes((double)site->value).text,
                        sight_amount_percent((double)site->value, (double)sites->value, true).text,
                        sight_amount_count((double)site->count).text);
    if (site->group) {
        sight_put_text(sight_string(&view->profile->catalog, site->group), 40, out);
        sight_buffer_text(out, has_site ? " in " : "");
    }
    if (has_site)
        sight_put_site(view, sight_site_of(&view->code, site->stack), out);
    sight_put_margin(view, sight_even_samples(site->count, site->value, site->samples, site->squares), out);
    sight_buffer_byte(out, '\n');
}

// The sites with the most bytes, and the one with the most objects.
static void write_memory(const struct sight_blame *sites, const char *title, struct sight_buffer *out)
{
    if (!sites->methods.count)
        return;
    sight_put_line(sites->view, SIGHT_STYLE_STRONG, out, "%8s %6s %13s  %s: %s in %s", "BYTES", "SHARE",
                   "OBJECTS", title, sight_amount_bytes((double)sites->value).text,
                   sight_phrase_count(sites->count, "object", "objects").text);
    size_t count = count_sites(sites);
    const struct sight_charge *most_objects = sites->methods.items;
    SIGHT_EACH (site, &sites->methods) {
        most_objects = site->count > most_objects->count ? site : most_objects;
        if (site < sites->methods.items + count)
            write_objects(sites, site, out);
    }
    if (most_objects >= sites->methods.items + count && !sight_rows_are_chosen(sites->view))
        write_objects(sites, most_objects, out);
    sight_buffer_byte(out, '\n');
}

void sight_summary_memory(const struct sight_overview *overview, struct sight_buffer *out)
{
    write_memory(&overview->allocations, "ALLOCATED", out);
    write_memory(&overview->heap, sight_view_is_of_dumps(overview->view) ? "ALIVE" : "UNFREED AT THE END",
                 out);
}
