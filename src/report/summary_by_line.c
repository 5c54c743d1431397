// Every line that was sampled, the hottest first.
#include "analysis/busy.h"
#include "analysis/methods.h"
#include "analysis/notes.h"
#include "report/formats.h"
#include "report/terminal.h"

static void write_lines(const struct sight_view *view, const struct sight_methods *lines, uint64_t sum,
                        struct sight_buffer *out)
{
    const struct sight_metric_info *metric = &sight_metrics[view->options.metric];
    if (!sum) {
        sight_explain_emptiness(view, out);
        return;
    }
    sight_put_line(view, SIGHT_STYLE_STRONG, out, "%7s %7s  %s (%s)", "SELF", "TOTAL", metric->title,
                   sight_amount(metric->unit, (double)sum).text);
    SIGHT_EACH (line, lines) {
        sight_buffer_printf(out, "%7s %7s  ",
                            sight_amount_percent((double)line->self, (double)sum, true).text,
                            sight_amount_percent((double)line->total, (double)sum, true).text);
        sight_put_function(view, sight_string(&view->profile->catalog, line->name), line->function,
                           line->line, out);
        if (view->options.metric >= SIGHT_METRIC_ALLOC_OBJECTS)
            sight_put_margin(view, line->total_samples, out);
        sight_buffer_byte(out, '\n');
    }
}

static bool write_summary(const struct sight_view *view, struct sight_buffer *out, struct sight_error *err)
{
    struct sight_view by_line = *view;
    by_line.options.lines = true;
    struct sight_outline outline;
    struct sight_methods lines = { 0 };
    uint64_t resting_ns;
    bool made = sight_outline_init_busy(&outline, view, &resting_ns, err) &&
                sight_methods_init(&lines, &by_line, &outline, false, err);
    if (made)
        write_lines(view, &lines, outline.sum, out);
    if (made && resting_ns)
        sight_buffer_printf(out, "Left out: %s idle, which `--state idle` shows.\n",
                            sight_amount_ns((double)resting_ns).text);
    sight_methods_deinit(&lines);
    sight_outline_deinit(&outline);
    return made && (!out->failed || sight_fail_memory(err));
}

const struct sight_format sight_format_summary_by_line = {
    .name = "summary-by-line",
    .media_type = "text/plain; charset=utf-8",
    .write = write_summary,
};
