// What the summary says when there is no finding.
#include "analysis/notes.h"
#include "analysis/phrases.h"
#include "report/memory/rss.h"
#include "report/screen/holdups.h"
#include "report/summary.h"
#include "report/terminal.h"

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
               running_ns(&overview->times) > span_ns / 4 &&
               (view->code.functions[method->function].script ? method->self : method->own) >
                   overview->outline.sum / 3) {
        sight_buffer_printf(
            out, "%s of the CPU time goes to ",
            sight_amount_percent((double)method->own, (double)overview->outline.sum, false).text);
        sight_put_text(sight_string(&view->profile->catalog, method->name), 100, out);
        put_busiest(overview, out);
        sight_buffer_text(out, ".\n");
    }
}

// Without application methods, as in a tool that is itself a gem.
static void write_hot_library(const struct sight_overview *overview, struct sight_buffer *out)
{
    const struct sight_view *view = overview->view;
    if (view->options.metric != SIGHT_METRIC_CPU ||
        overview->application_method_count == overview->methods.count ||
        running_ns(&overview->times) <= (view->to_ns - view->from_ns) / 4)
        return;
    const struct sight_method *method = overview->methods.items + overview->application_method_count;
    uint64_t value = sight_method_value(view, method, NULL);
    if (value <= overview->outline.sum / 2)
        return;
    sight_buffer_printf(out, "%s of the CPU time goes to ",
                        sight_amount_percent((double)value, (double)overview->outline.sum, false).text);
    sight_put_text(sight_string(&view->profile->catalog, method->name), 100, out);
    sight_buffer_text(out, ".\n");
}

static void write_long_wait(const struct sight_overview *overview, struct sight_buffer *out)
{
    const struct sight_view *view = overview->view;
    const struct sight_charge *wait = overview->waits.methods.items;
    // A thread that waits once, for all its life, is only parked.
    const struct sight_charge *end = wait ? wait + overview->waits.methods.count : NULL;
    while (wait != end && wait->count <= 1 && !sight_thread_at(view->profile, wait->thread)->main)
        wait++;
    if (wait == end || wait->value <= (view->to_ns - view->from_ns) / 2 ||
        wait->value <= overview->times.cpu_ns)
        return;
    sight_buffer_printf(out, "%s goes to %s for %s in ", sight_amount_ns((double)wait->value).text,
                        wait->count == 1 ? "a wait" : "waits", sight_wait_name(overview, wait));
    sight_put_site(view, sight_site_of(&view->code, wait->stack), out);
    sight_buffer_byte(out, '\n');
}

// Inside a request, idle time is latency.
static void write_idle_requests(const struct sight_overview *overview, struct sight_buffer *out)
{
    const struct sight_label_group *group = overview->labels.items;
    const struct sight_label_group *end = group ? group + overview->labels.count : NULL;
    while (group != end && !group->requests)
        group++;
    if (group == end || group->times.states_ns[SIGHT_STATE_IDLE] <= group->request_ns / 2)
        return;
    uint64_t whole_ns = SIGHT_MAX(group->request_ns, sight_times_wall_ns(&group->times));
    sight_put_text(sight_string(&overview->view->profile->catalog, group->value), 60, out);
    sight_buffer_printf(
        out, " spends %s of its time asleep or waiting for other threads: `--metric wall` shows where.\n",
        sight_amount_percent((double)group->times.states_ns[SIGHT_STATE_IDLE], (double)whole_ns, false).text);
}

void sight_summary_crowding(const struct sight_overview *overview, struct sight_buffer *out)
{
    uint64_t starved_ns = overview->times.states_ns[SIGHT_STATE_STARVED];
    uint64_t busy_ns = sight_times_busy_ns(&overview->times);
    SIGHT_EACH (finding, &overview->findings.list) {
        if (finding->kind == SIGHT_FINDING_CPU_STARVATION)
            return;
    }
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
    size_t start = out->size;
    sight_summary_crowding(overview, out);
    size_t size = out->size;
    write_hot_spot(overview, out);
    if (out->size == size)
        write_hot_library(overview, out);
    write_idle_requests(overview, out);
    if (out->size == size)
        write_long_wait(overview, out);
    sight_rss_verdict(overview, out);
    bool idle = !sight_hides_fibers(overview->view) &&
                times->states_ns[SIGHT_STATE_IDLE] > 3 * sight_times_busy_ns(times) &&
                running_ns(times) <= (overview->view->to_ns - overview->view->from_ns) / 4;
    if (out->size > size)
        sight_put_line(overview->view, SIGHT_STYLE_GOOD, out,
                       "No finding: that may be just what the program is for.");
    else
        sight_put_line(overview->view, SIGHT_STYLE_GOOD, out, "Nothing stands out%s.%s",
                       size > start ? " in the program itself" : "", idle ? " Threads are mostly idle." : "");
    sight_buffer_byte(out, '\n');
}
