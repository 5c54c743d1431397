// The answer first, on one screen.
#include "report/summary.h"

#include "analysis/notes.h"
#include "analysis/phrases.h"
#include "report/crash.h"
#include "report/findings.h"
#include "report/formats.h"
#include "report/libraries.h"
#include "report/method.h"
#include "report/screen/screen.h"
#include "report/sections.h"
#include "report/terminal.h"

enum {
    MOST_FINDINGS = 4
};

static const double NOTABLE_GC_SHARE = 0.02;

static bool has_import(const struct sight_profile *profile)
{
    sight_id id = profile->processes.last;
    while (id && !sight_process_is_imported(profile, id))
        id--;
    return id != 0;
}

// On the basis of the finding gc_pressure. An import may not say which of its time was GC.
static void put_gc_share(const struct sight_overview *overview, struct sight_buffer *out)
{
    const struct sight_times *times = &overview->times;
    uint64_t whole_ns = times->ruby_cpu_ns + times->gc_cpu_ns;
    if (overview->gc.cpu_ns)
        sight_buffer_printf(out, "GC %s of Ruby's, ",
                            sight_amount_percent((double)overview->gc.cpu_ns, (double)whole_ns, false).text);
    else if (has_import(overview->view->profile) ||
             (!whole_ns && times->cpu_ns && !sight_times_busy_ns(times)))
        sight_buffer_text(out, "GC unknown, ");
    else
        sight_buffer_text(out, "GC 0%, ");
}

void sight_summary_headline(const struct sight_overview *overview, struct sight_buffer *out)
{
    const struct sight_view *view = overview->view;
    const struct sight_times *times = &overview->times;
    double span_ns = (double)(view->to_ns - view->from_ns);
    if (sight_view_is_of_dumps(view)) {
        sight_buffer_printf(
            out, "%s\n\n", sight_phrase_count(view->profile->processes.last, "heap dump", "heap dumps").text);
        return;
    }
    if (span_ns > 0)
        sight_buffer_printf(out, "%s, ", sight_amount_ns(span_ns).text);
    if (view->options.metric != SIGHT_METRIC_SAMPLES)
        sight_buffer_printf(out, "%s, %s, ",
                            sight_phrase_count(overview->processes.count, "process", "processes").text,
                            sight_phrase_count(overview->thread_count, "thread", "threads").text);
    if (span_ns > 0) {
        sight_buffer_printf(out, "CPU %s, ",
                            sight_amount_percent((double)times->cpu_ns, span_ns, false).text);
        put_gc_share(overview, out);
    }
    sight_buffer_printf(out, "%s, %s lost%s\n", sight_phrase_count(times->samples, "sample", "samples").text,
                        overview->lost_samples ? sight_amount_count((double)overview->lost_samples).text
                                               : "none",
                        sight_view_is_filtered(view) ? " (filtered)" : "");
    struct sight_date window = sight_phrase_window(view);
    sight_buffer_printf(out, "%s%s\n", window.text, *window.text ? "\n" : "");
}

static void write_gc(const struct sight_overview *overview, struct sight_buffer *out)
{
    const struct sight_gc *gc = &overview->gc;
    const struct sight_view *view = overview->view;
    if (!gc->runs || gc->misses_pauses ||
        (view->options.metric != SIGHT_METRIC_GC &&
         (double)gc->ns < NOTABLE_GC_SHARE * (double)(view->to_ns - view->from_ns)))
        return;
    // Pauses are in wall time, which the rest of the summary does not count GC in.
    sight_buffer_text(out, "GC: ");
    if (gc->cpu_ns)
        sight_buffer_printf(out, "%s of CPU time in ", sight_amount_ns((double)gc->cpu_ns).text);
    sight_buffer_printf(out, "%s (%s major), %s marking, longest pause %s",
                        sight_phrase_count(gc->runs, "run", "runs").text,
                        sight_amount_count((double)gc->major_runs).text,
                        sight_amount_percent((double)gc->mark_ns, (double)gc->ns, false).text,
                        sight_amount_ns((double)gc->longest_pause_ns).text);
    if (gc->main_cause) {
        sight_buffer_text(out, ", mostly triggered by ");
        sight_put_text(sight_string(&view->profile->catalog, gc->main_cause), 30, out);
    }
    sight_buffer_byte(out, '\n');
}

void sight_summary_footer(const struct sight_overview *overview, struct sight_buffer *out)
{
    if (sight_report_is_whole(overview->view)) {
        sight_libraries_text(overview->view, &overview->outline, out);
        write_gc(overview, out);
    }
    const struct sight_usage *usage = &overview->usage;
    if (sight_report_is_whole(overview->view) && usage->ticks && usage->overhead_cpu_ns)
        sight_put_line(overview->view, SIGHT_STYLE_FAINT, out,
                       "Sampled at %s Hz, which took %s of CPU time (%s).",
                       sight_amount_count(sight_actual_rate(usage)).text,
                       sight_amount_ns((double)usage->overhead_cpu_ns).text,
                       sight_amount_percent((double)usage->overhead_cpu_ns,
                                            (double)SIGHT_MAX(usage->cpu_ns, usage->overhead_cpu_ns), true)
                           .text);
    sight_put_lines(&overview->notes, "Note: ", out);
}

// The worst, as far as they fill half a screen.
static size_t findings_shown(const struct sight_overview *overview)
{
    const struct sight_view *view = overview->view;
    size_t count = SIGHT_MIN(overview->findings.list.count, sight_rows_wanted(view, MOST_FINDINGS));
    for (; count > 1 && !sight_rows_are_chosen(view); count--) {
        struct sight_buffer text = { 0 };
        sight_findings_write_text(view, &overview->findings, count, &text);
        size_t lines = sight_count_lines(&text);
        sight_buffer_deinit(&text);
        if (lines <= SIGHT_SCREEN_LINES / 2 + 2)
            break;
    }
    return count;
}

static void write_overview(const struct sight_overview *overview, struct sight_buffer *out)
{
    const struct sight_view *view = overview->view;
    bool whole = sight_report_is_whole(view);
    if (whole && sight_crashes_text(view, out)) {
        if (!overview->times.samples) {
            sight_put_lines(&overview->notes, "Note: ", out);
            return;
        }
        sight_buffer_byte(out, '\n');
    }
    sight_summary_headline(overview, out);
    if (whole && overview->findings.list.count) {
        sight_findings_write_text(view, &overview->findings, findings_shown(overview), out);
        size_t size = out->size;
        sight_summary_crowding(overview, out);
        sight_buffer_text(out, out->size > size ? "\n" : "");
    } else if (whole) {
        sight_summary_verdict(overview, out);
    }
    size_t size = out->size;
    struct sight_buffer footer = { 0 };
    sight_summary_footer(overview, &footer);
    sight_screen_tables(overview, findings_shown(overview),
                        sight_count_lines(out) + sight_count_lines(&footer), out);
    if (out->size == size && !whole)
        sight_buffer_printf(out, "%s\n\n", sight_section_emptiness(view));
    sight_buffer_text(out, sight_buffer_string(&footer));
    out->failed |= footer.failed;
    sight_buffer_deinit(&footer);
    if (!out->failed && out->bytes[out->size - 2] == '\n')
        out->size--;
}

static bool write_summary(const struct sight_view *view, struct sight_buffer *out, struct sight_error *err)
{
    if (view->options.method && sight_report_is_whole(view))
        return sight_method_write_text(view, out, err);
    struct sight_overview overview;
    bool made = sight_overview_init(&overview, view, SIGHT_OF_BUSY_TIME, err);
    if (made)
        write_overview(&overview, out);
    sight_overview_deinit(&overview);
    return made && (!out->failed || sight_fail_memory(err));
}

const struct sight_format sight_format_summary = {
    .name = "summary",
    .suffixes = { ".txt" },
    .media_type = "text/plain; charset=utf-8",
    .has_tables = true,
    .write = write_summary,
};
