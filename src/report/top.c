#include "report/top.h"

#include <string.h>

#include "analysis/busy.h"
#include "analysis/methods.h"
#include "base/clock.h"
#include "base/text.h"
#include "findings/deadlock.h"
#include "report/terminal.h"
#include "report/words/words.h"

enum {
    NAME_COLUMNS = 22,
    FIXED_ROWS = 5, // the title, and a blank line and a heading for each table
    ALIVE_WITHIN_MS = 100,
};

struct row {
    sight_id thread;
    struct sight_times times;
    uint64_t end_ns;
    enum sight_state state; // at `end_ns`
    sight_id stack;
};

struct tally {
    struct row *rows; // the living threads, the busiest first
    size_t count;
    uint64_t span_ns;
};

static uint64_t activity_ns(const struct sight_times *times)
{
    return times->cpu_ns + sight_times_wall_ns(times) - times->states_ns[SIGHT_STATE_IDLE];
}

static int busiest_first(const void *left, const void *right)
{
    const struct row *a = left;
    const struct row *b = right;
    uint64_t a_ns = activity_ns(&a->times);
    uint64_t b_ns = activity_ns(&b->times);
    if (a_ns != b_ns)
        return a_ns > b_ns ? -1 : 1;
    return a->thread < b->thread ? -1 : 1;
}

static bool tally_threads(const struct sight_view *view, struct tally *tally)
{
    sight_id last = view->profile->threads.last;
    *tally = (struct tally){ .rows = calloc((size_t)last + 1, sizeof *tally->rows) };
    if (!tally->rows)
        return false;
    uint64_t from_ns = UINT64_MAX;
    uint64_t to_ns = 0;
    for (struct sight_slice slice = { 0 }; sight_view_next_of(view, SIGHT_EVENT_TIME, &slice);) {
        struct row *row = &tally->rows[slice.thread];
        uint64_t end_ns = slice.time_ns + slice.duration_ns;
        if (slice.duration_ns && end_ns > row->end_ns) {
            row->end_ns = end_ns;
            row->state = slice.state;
            row->stack = slice.event->stack;
        }
        from_ns = SIGHT_MIN(from_ns, slice.time_ns);
        to_ns = SIGHT_MAX(to_ns, end_ns);
    }
    tally->span_ns = SIGHT_EXCESS(to_ns, from_ns);
    for (sight_id id = 1; id <= last; id++) {
        tally->rows[id].thread = id;
        tally->rows[id].times = view->threads[id].times;
        if (tally->rows[id].end_ns && tally->rows[id].end_ns + ALIVE_WITHIN_MS * SIGHT_MS >= to_ns)
            tally->rows[tally->count++] = tally->rows[id];
    }
    qsort(tally->rows, tally->count, sizeof *tally->rows, busiest_first);
    return true;
}

static double percent(uint64_t part, uint64_t whole)
{
    return whole ? 100.0 * (double)part / (double)whole : 0;
}

static void write_title(const struct sight_view *view, const struct tally *tally, struct sight_buffer *out)
{
    const struct sight_profile *profile = view->profile;
    sight_buffer_printf(out, "Last %.1f s: %zu thread%s, CPU %.0f%%, GC %.0f%%",
                        (double)tally->span_ns / SIGHT_SECOND, tally->count, tally->count == 1 ? "" : "s",
                        percent(view->times.cpu_ns, tally->span_ns),
                        percent(view->times.gc_cpu_ns, tally->span_ns));
    if (profile->processes.last == 1) {
        sight_buffer_printf(out, ". Process %llu: ", (unsigned long long)sight_process_at(profile, 1)->pid);
        sight_text_printable(out, sight_process_property(profile, 1, SIGHT_PROPERTY_TITLE));
    } else {
        sight_buffer_printf(out, ", %u processes", profile->processes.last);
    }
    sight_buffer_byte(out, '\n');
}

// Returns the number of lines.
static size_t write_deadlocks(const struct sight_view *view, size_t limit, struct sight_buffer *out)
{
    struct sight_findings findings = { 0 };
    out->failed |= !sight_find_deadlock(view, &findings);
    size_t count = SIGHT_MIN(findings.list.count, limit);
    for (size_t i = 0; i < count; i++) {
        struct sight_words words;
        out->failed |= !sight_words_init(&words, view, &findings.list.items[i]);
        sight_text_printable(out, sight_buffer_string(&words.message));
        sight_words_deinit(&words);
        sight_buffer_byte(out, '\n');
    }
    sight_findings_deinit(&findings);
    return count;
}

static void write_thread(const struct sight_view *view, const struct row *row, struct sight_buffer *out)
{
    const struct sight_profile *profile = view->profile;
    const struct sight_thread *thread = sight_thread_at(profile, row->thread);
    struct sight_buffer name = { 0 };
    if (profile->processes.last > 1)
        sight_buffer_printf(&name, "%llu ",
                            (unsigned long long)sight_process_at(profile, thread->process)->pid);
    if (thread->ractor_name)
        sight_buffer_printf(&name, "%s/", sight_string(&profile->catalog, thread->ractor_name));
    sight_buffer_text(&name, view->threads[row->thread].name);
    sight_put_cell(sight_buffer_string(&name), NAME_COLUMNS, out);
    sight_buffer_deinit(&name);
    uint64_t wall_ns = sight_times_wall_ns(&row->times);
    sight_buffer_printf(out, " %-7s %3.0f%%", sight_state_name(row->state),
                        percent(row->times.cpu_ns, wall_ns));
    for (size_t state = SIGHT_STATE_STARVED; state <= SIGHT_STATE_IDLE; state++) {
        uint64_t ns = row->times.states_ns[state];
        sight_buffer_printf(out, " %*s", SIGHT_MAX((int)strlen(sight_state_name(state)), 4),
                            ns ? sight_amount_percent((double)ns, (double)wall_ns, false).text : "-");
    }
    sight_buffer_text(out, "  ");
    sight_put_site(view, sight_site_of(&view->code, row->stack), out);
    sight_buffer_byte(out, '\n');
}

static void write_threads(const struct sight_view *view, const struct tally *tally, size_t limit,
                          struct sight_buffer *out)
{
    sight_buffer_byte(out, '\n');
    sight_put_line(view, SIGHT_STYLE_STRONG, out, "%-*s STATE    CPU starved  gvl lock   io idle  WHERE",
                   NAME_COLUMNS, "THREAD");
    size_t shown = tally->count > limit ? limit - 1 : tally->count;
    for (size_t i = 0; i < shown; i++)
        write_thread(view, &tally->rows[i], out);
    if (shown < tally->count)
        sight_buffer_printf(out, "and %zu more\n", tally->count - shown);
}

static bool write_methods(const struct sight_view *view, size_t limit, struct sight_buffer *out,
                          struct sight_error *err)
{
    const struct sight_catalog *catalog = &view->profile->catalog;
    struct sight_outline outline;
    struct sight_methods methods = { 0 };
    bool ok = sight_outline_init_busy(&outline, view, &(uint64_t){ 0 }, err) &&
              sight_methods_init(&methods, view, &outline, false, err);
    sight_buffer_byte(out, '\n');
    sight_put_line(view, SIGHT_STYLE_STRONG, out, methods.count ? "   SELF   TOTAL  %s" : "No %s.",
                   sight_metrics[view->options.metric].title);
    for (size_t i = 0; ok && i < SIGHT_MIN(methods.count, limit); i++) {
        const struct sight_method *method = &methods.items[i];
        sight_buffer_printf(out, "%6.1f%% %6.1f%%  ", percent(method->self, outline.sum),
                            percent(method->total, outline.sum));
        sight_put_function(view, sight_string(catalog, method->name), method->function, method->line, out);
        sight_buffer_byte(out, '\n');
    }
    sight_methods_deinit(&methods);
    sight_outline_deinit(&outline);
    return ok;
}

bool sight_dashboard_write(const struct sight_view *view, size_t rows, struct sight_buffer *out,
                           struct sight_error *err)
{
    struct tally tally;
    if (!tally_threads(view, &tally))
        return sight_fail_memory(err);
    write_title(view, &tally, out);
    size_t room = SIGHT_MAX(SIGHT_EXCESS(rows, FIXED_ROWS), 2);
    room -= write_deadlocks(view, room / 4, out);
    size_t thread_rows = SIGHT_MIN(tally.count, (room + 1) / 2);
    write_threads(view, &tally, thread_rows, out);
    free(tally.rows);
    return write_methods(view, room - thread_rows, out, err) && (!out->failed || sight_fail_memory(err));
}
