#include "report/summary.h"
#include "report/terminal.h"

enum {
    MOST_LABELS = 6,
    KEY_WIDTH = 30,
    VALUE_WIDTH = 60,
};

static void put_time(uint64_t ns, double divisor, struct sight_buffer *out)
{
    sight_buffer_printf(out, " %8s", ns ? sight_amount_ns((double)ns / divisor).text : "-");
}

static void put_count(uint64_t count, double divisor, struct sight_buffer *out)
{
    double each = (double)count / divisor;
    if (count && divisor > 1 && each < 9.95)
        sight_buffer_printf(out, " %5d.%d", (int)(each * 10 + 0.5) / 10, (int)(each * 10 + 0.5) % 10);
    else
        sight_buffer_printf(out, " %7s", count ? sight_amount_count(each).text : "-");
}

static void write_label(const struct sight_view *view, const struct sight_label_group *group,
                        struct sight_buffer *out)
{
    const struct sight_times *times = &group->times;
    double divisor = group->requests ? (double)group->requests : 1;
    if (group->requests)
        sight_buffer_printf(out, "%8s", sight_amount_count((double)group->requests).text);
    put_time(group->requests ? group->request_ns : sight_times_wall_ns(times), divisor, out);
    put_time(times->cpu_ns, divisor, out);
    put_time(times->states_ns[SIGHT_STATE_GVL], divisor, out);
    put_time(times->states_ns[SIGHT_STATE_LOCK], divisor, out);
    put_time(times->states_ns[SIGHT_STATE_IO], divisor, out);
    put_time(times->states_ns[SIGHT_STATE_IDLE], divisor, out);
    put_count(times->waits, divisor, out);
    put_count(group->queries, divisor, out);
    sight_buffer_text(out, "  ");
    sight_put_text(sight_string(&view->profile->catalog, group->key), KEY_WIDTH, out);
    sight_buffer_byte(out, '=');
    sight_put_text(sight_string(&view->profile->catalog, group->value), VALUE_WIDTH, out);
    sight_buffer_byte(out, '\n');
}

static void write_labels(const struct sight_overview *overview, bool requests, struct sight_buffer *out)
{
    size_t most = sight_rows_wanted(overview->view, MOST_LABELS);
    size_t count = 0;
    for (size_t i = 0; i < overview->labels.count; i++) {
        const struct sight_label_group *group = &overview->labels.items[i];
        if ((group->requests > 0) != requests || group->rest || group->one_off)
            continue;
        if (!count)
            sight_put_line(overview->view, SIGHT_STYLE_STRONG, out, "%s %8s %8s %8s %8s %8s %8s %7s %7s  %s",
                           requests ? "REQUESTS" : "", "WALL", "CPU", "gvl", "lock", "io", "idle", "WAITS",
                           "QUERIES", requests ? "PER REQUEST" : "LABEL");
        if (count++ < most)
            write_label(overview->view, group, out);
    }
    if (count > most)
        sight_put_line(overview->view, SIGHT_STYLE_FAINT, out, "and more, in `--show requests`");
    if (count)
        sight_buffer_byte(out, '\n');
}

void sight_summary_labels(const struct sight_overview *overview, struct sight_buffer *out)
{
    write_labels(overview, true, out);
    write_labels(overview, false, out);
}
