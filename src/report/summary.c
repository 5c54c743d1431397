// The answer first, on one screen.
#include "report/summary.h"

#include "analysis/notes.h"
#include "analysis/phrases.h"
#include "report/crash.h"
#include "report/findings.h"
#include "report/formats.h"
#include "report/libraries.h"
#include "report/method.h"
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

static uint64_t running_ns(const struct sight_times *times)
{
    const uint64_t *states = times->states_ns;
    return SIGHT_MAX(times->cpu_ns,
                     states[SIGHT_STATE_RUBY] + states[SIGHT_STATE_NATIVE] + states[SIGHT_STATE_GC]);
}

// Names the process or Ractor that takes most of the CPU time, when there are others.
static void put_busiest(const struct sight_overview *overview, struct sight_buffer *out)
{
    const struct sight_view *view = overview->view;
    const struct sight_process_row *process = overview->processes.items;
    const struct sight_thread_group *group = overview->groups.items;
    struct sight_phrase ractor = sight_phrase_ractor(view, group->thread);
    uint64_t most_ns = overview->times.cpu_ns / 3 * 2;
    if (overview->processes.count > 1 && process->times.cpu_ns > most_ns) {
        sight_buffer_text(out, ", mostly in process \"");
        sight_put_text(sight_process_property(view->profile, process->process, SIGHT_PROPERTY_TITLE), 40,
                       out);
        sight_buffer_byte(out, '"');
    } else if (*ractor.text && group->times.cpu_ns > most_ns) {
        sight_buffer_text(out, ", mostly in Ractor ");
        sight_put_text(ractor.text, 40, out);
    }
}

// The one place that takes most of a busy program's time, if there is one.
static void write_hot_spot(const struct sight_overview *overview, struct sight_buffer *out)
{
    const struct sight_view *view = overview->view;
    const struct sight_blame *fibers = &overview->fiber_waits;
    const struct sight_method *method = overview->methods.items;
    uint64_t span_ns = view->to_ns - view->from_ns;
    if (fibers->value > span_ns / 2 && fibers->value > running_ns(&overview->times)) {
        sight_buffer_printf(
            out, "Fibers spend %s of their waiting in ",
            sight_amount_percent((double)fibers->methods.items->value, (double)fibers->value, false).text);
        sight_put_site(view, sight_site_of(&view->code, fibers->methods.items->stack), out);
        sight_buffer_byte(out, '\n');
    } else if (view->options.metric == SIGHT_METRIC_CPU && overview->application_method_count &&
               running_ns(&overview->times) > span_ns / 4 && method->own > overview->outline.sum / 3 &&
               !view->code.functions[method->function].script) {
        sight_buffer_printf(
            out, "%s of the CPU time goes to ",
            sight_amount_percent((double)method->own, (double)overview->outline.sum, false).text);
        sight_put_text(sight_string(&view->profile->catalog, method->name), 100, out);
        put_busiest(overview, out);
        sight_buffer_text(out, ".\n");
    }
}

// Inside a request, idle time is latency.
static void write_idle_requests(const struct sight_overview *overview, struct sight_buffer *out)
{
    const struct sight_label_group *group = overview->labels.items;
    const struct sight_label_group *end = group + overview->labels.count;
    while (group < end && !group->requests)
        group++;
    if (group == end || group->times.states_ns[SIGHT_STATE_IDLE] <= group->request_ns / 2)
        return;
    uint64_t whole_ns = SIGHT_MAX(group->request_ns, sight_times_wall_ns(&group->times));
    sight_put_text(sight_string(&overview->view->profile->catalog, group->value), 60, out);
    sight_buffer_printf(
        out, " spends %s of its time asleep or waiting for other threads: `--metric wall` shows where.\n",
        sight_amount_percent((double)group->times.states_ns[SIGHT_STATE_IDLE], (double)whole_ns, false).text);
}

static void write_starvation(const struct sight_overview *overview, struct sight_buffer *out)
{
    uint64_t starved_ns = overview->times.states_ns[SIGHT_STATE_STARVED];
    uint64_t busy_ns = sight_times_busy_ns(&overview->times);
    if (starved_ns > busy_ns / 2 && starved_ns > (overview->view->to_ns - overview->view->from_ns) / 4)
        sight_buffer_printf(
            out,
            "%s of the busy time is spent waiting for a CPU: the machine is crowded, or a quota is spent.\n",
            sight_amount_percent((double)starved_ns, (double)busy_ns, false).text);
}

// Without findings. Time whose state is unknown clears nothing.
void sight_summary_verdict(const struct sight_overview *overview, struct sight_buffer *out)
{
    const struct sight_times *times = &overview->times;
    if (times->states_ns[SIGHT_STATE_UNKNOWN] >= sight_times_wall_ns(times) / 2)
        return;
    size_t size = out->size;
    write_starvation(overview, out);
    write_hot_spot(overview, out);
    write_idle_requests(overview, out);
    bool idle = out->size == size && !sight_hides_fibers(overview->view) &&
                times->states_ns[SIGHT_STATE_IDLE] > 3 * sight_times_busy_ns(times) &&
                running_ns(times) <= (overview->view->to_ns - overview->view->from_ns) / 4;
    sight_put_line(overview->view, SIGHT_STYLE_GOOD, out,
                   "Nothing stands out in the GVL, locks, repeated waits or GC.%s",
                   idle ? " Threads are mostly idle." : "");
    sight_buffer_byte(out, '\n');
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
        sight_put_line(overview->view, SIGHT_STYLE_FAINT, out, "Sampled at %s Hz, which took %s of CPU time.",
                       sight_amount_count(sight_actual_rate(usage)).text,
                       sight_amount_ns((double)usage->overhead_cpu_ns).text);
    sight_put_lines(&overview->notes, "Note: ", out);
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
    if (whole && overview->findings.list.count)
        sight_findings_write_text(view, &overview->findings, sight_rows_wanted(view, MOST_FINDINGS), out);
    else if (whole)
        sight_summary_verdict(overview, out);
    size_t size = out->size;
    for (const struct sight_section *section = sight_sections; section->write; section++) {
        if (sight_section_is_shown(view, section))
            section->write(overview, out);
    }
    if (out->size == size && !whole)
        sight_buffer_printf(out, "%s\n\n", sight_section_emptiness(view));
    sight_summary_footer(overview, out);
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
