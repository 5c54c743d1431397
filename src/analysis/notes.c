#include "analysis/notes.h"

#include <inttypes.h>
#include <string.h>

#include "analysis/phrases.h"
#include "base/clock.h"
#include "base/text.h"

enum {
    MOST_LISTED = 8,
    LEAST_TICKS_DUE = 100, // to judge a rate by
};

static void note_unfinished(const struct sight_view *view, struct sight_buffer *out)
{
    size_t count = 0;
    uint64_t pid = 0;
    for (sight_id id = 1; id <= view->profile->processes.last; id++) {
        const struct sight_process *process = sight_process_at(view->profile, id);
        bool imported = sight_process_is_imported(view->profile, id);
        if (!process->finished && !imported && sight_view_has_process(view, id) && !count++)
            pid = process->pid;
    }
    if (!count)
        return;
    sight_buffer_printf(out, "The recording of process %" PRIu64, pid);
    if (count > 1)
        sight_buffer_printf(out, " and %s", sight_phrase_count(count - 1, "other", "others").text);
    sight_buffer_text(out, " has no end (killed, or still running), so its last second may be missing.\n");
}

// The kernel checks CPU timers only at its own tick, which a short burst of work may miss.
static void note_low_rate(const struct sight_view *view, struct sight_buffer *out)
{
    double due = 0;
    double delivered = 0;
    for (sight_id id = 1; id <= view->profile->processes.last; id++) {
        const struct sight_usage *usage = &sight_process_at(view->profile, id)->usage;
        if (!sight_view_has_process(view, id) ||
            strcmp(sight_process_property(view->profile, id, SIGHT_PROPERTY_ENGINE), "signals") != 0)
            continue;
        uint64_t rate = strtoull(sight_process_property(view->profile, id, SIGHT_PROPERTY_RATE), NULL, 10);
        due += (double)rate * (double)usage->tick_span_ns / (double)SIGHT_SECOND;
        delivered += (double)usage->ticks;
    }
    if (due >= LEAST_TICKS_DUE && delivered < due / 2)
        sight_buffer_printf(out,
                            "Samples came at %s of the rate asked for, so short bursts of work may have too "
                            "few. Totals are exact.\n",
                            sight_amount_percent(delivered, due, false).text);
}

bool sight_hides_fibers(const struct sight_view *view)
{
    sight_id stack = view->profile->catalog.stacks.last;
    while (stack && !view->code.stacks[stack].awaits_fibers)
        stack--;
    if (!stack || sight_view_has_metric(view, SIGHT_METRIC_FIBER_WAIT))
        return false;
    uint64_t hidden_ns = 0;
    for (struct sight_slice slice = { 0 }; sight_view_next_of(view, SIGHT_EVENT_TIME, &slice);)
        hidden_ns += slice.state == SIGHT_STATE_IDLE && view->code.stacks[slice.stack].awaits_fibers
                         ? slice.duration_ns
                         : 0;
    return hidden_ns > (view->to_ns - view->from_ns) / 10;
}

void sight_write_notes(const struct sight_view *view, struct sight_buffer *out)
{
    const struct sight_profile *profile = view->profile;
    for (sight_id id = 1; id <= profile->losses.last; id++) {
        const struct sight_loss *loss = sight_table_row(&profile->losses, id);
        if (!loss->samples)
            continue;
        sight_buffer_printf(out, "Lost %s: ", sight_phrase_count(loss->samples, "sample", "samples").text);
        sight_text_printable(out, sight_string(&profile->catalog, loss->reason));
        sight_buffer_text(out, ".\n");
    }
    if (profile->damaged_bytes)
        sight_buffer_printf(out, "Skipped %s of the recording, cut or damaged.\n",
                            sight_phrase_count(profile->damaged_bytes, "byte", "bytes").text);
    note_unfinished(view, out);
    note_low_rate(view, out);
    if (sight_hides_fibers(view))
        sight_buffer_text(out, "A fiber scheduler's time counts as idle, and what its fibers wait for is "
                               "unknown: `rbsight run --fibers` shows it.\n");
    if (view->code.idle_app_glob) {
        sight_buffer_text(out, "No sampled gem or file matches --app \"");
        sight_text_printable(out, view->code.idle_app_glob);
        sight_buffer_text(out, "\".\n");
    }
    for (sight_id id = 1; id <= profile->notes.last; id++) {
        sight_text_printable(
            out, sight_string(&profile->catalog, *(sight_id *)sight_table_row(&profile->notes, id)));
        sight_buffer_byte(out, '\n');
    }
}

static bool explain_pid(const struct sight_view *view, struct sight_buffer *out)
{
    sight_id last = view->profile->processes.last;
    for (sight_id id = 1; id <= last; id++) {
        if (sight_view_has_process(view, id))
            return false;
    }
    sight_buffer_printf(out, "No process has pid %" PRIu64 ". The recording has", view->options.pid);
    for (sight_id id = 1; id <= last && id <= MOST_LISTED; id++)
        sight_buffer_printf(out, "%s %" PRIu64, id > 1 ? "," : "", sight_process_at(view->profile, id)->pid);
    sight_buffer_text(out, last > MOST_LISTED ? " and more.\n" : ".\n");
    return true;
}

static bool explain_thread(const struct sight_view *view, struct sight_buffer *out)
{
    sight_id families[MOST_LISTED];
    size_t count = 0;
    for (sight_id id = 1; id <= view->profile->threads.last; id++) {
        if (view->threads[id].selected)
            return false;
        size_t at = 0;
        while (at < count && families[at] != view->threads[id].family)
            at++;
        if (at == count && count < MOST_LISTED)
            families[count++] = view->threads[id].family;
    }
    sight_buffer_text(out, "No thread matches \"");
    sight_text_printable(out, view->options.thread_glob);
    sight_buffer_text(out, "\". Try");
    for (size_t i = 0; i < count; i++) {
        sight_buffer_text(out, i ? ", \"" : " \"");
        sight_text_printable(out, sight_string(&view->profile->catalog, families[i]));
        sight_buffer_byte(out, '"');
    }
    sight_buffer_text(out, ".\n");
    return true;
}

static bool explain_flag(const struct sight_view *view, struct sight_buffer *out)
{
    enum sight_metric metric = view->options.metric;
    if (!sight_metrics[metric].flag || sight_view_has_metric(view, metric))
        return false;
    sight_buffer_printf(out, "The recording has no %s, which only `rbsight run %s` records.\n",
                        sight_metrics[metric].title, sight_metrics[metric].flag);
    return true;
}

static const char *metric_with_values(const struct sight_view *view)
{
    for (enum sight_metric metric = 0; metric < SIGHT_METRICS; metric++) {
        if (sight_view_next_value(view, metric, &(struct sight_slice){ 0 }))
            return sight_metrics[metric].name;
    }
    return NULL;
}

bool sight_window_is_empty(const struct sight_view *view)
{
    if (!view->options.from_ns && !view->options.to_ns)
        return !view->profile->processes.last && view->profile->input_to_ns;
    SIGHT_EACH (event, &view->profile->events) {
        struct sight_slice slice = { .event = event,
                                     .time_ns = event->time_ns,
                                     .duration_ns = event->duration_ns };
        if (view->from_ns < view->to_ns && sight_slice_clip(&slice, view->from_ns, view->cut_ns))
            return false;
    }
    return true;
}

void sight_explain_emptiness(const struct sight_view *view, struct sight_buffer *out)
{
    const struct sight_view_options *options = &view->options;
    const struct sight_profile *profile = view->profile;
    if (sight_window_is_empty(view)) {
        sight_buffer_printf(out, "Nothing was recorded in that window. The input %s.\n",
                            sight_phrase_coverage(profile->input_from_ns, profile->input_to_ns).text);
        return;
    }
    if (!profile->threads.last || profile->events.count == view->kind_counts[SIGHT_EVENT_COUNTER]) {
        sight_buffer_text(
            out, "Nothing was recorded: the program ended before the first sample, or ran no Ruby.\n");
        return;
    }
    if ((options->pid && explain_pid(view, out)) || (options->thread_glob && explain_thread(view, out)) ||
        explain_flag(view, out))
        return;
    const char *other = metric_with_values(view);
    if (!other && sight_view_is_filtered(view))
        sight_buffer_text(out, "Nothing matches the filters. A report without them shows what there is.\n");
    else
        sight_buffer_printf(out, "No %s %s.%s%s%s\n", sight_metrics[options->metric].title,
                            sight_view_is_filtered(view) ? "found with these filters" : "recorded",
                            other ? " Try --metric " : "", other ? other : "", other ? "." : "");
}
