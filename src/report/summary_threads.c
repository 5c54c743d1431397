#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "analysis/phrases.h"
#include "base/text.h"
#include "report/summary.h"
#include "report/terminal.h"

enum {
    MOST_PROCESSES = 8,
    MOST_THREAD_ROWS = 8,
    NAME_WIDTH = 30,
    TITLE_WIDTH = 36,
    WHERE_WIDTH = 60,
};

static void put_where(const struct sight_view *view, sight_id stack, struct sight_buffer *out)
{
    if (stack) {
        struct sight_site site = sight_site_of(&view->code, stack);
        sight_buffer_text(out, "  ");
        // "<main>" says nothing without its line.
        if (*site.function == '<' && *site.file)
            sight_put_text(sight_phrase_line(view, site.file, site.line).text, WHERE_WIDTH, out);
        else
            sight_put_text(site.function, WHERE_WIDTH, out);
    }
    sight_buffer_byte(out, '\n');
}

// A title's start says the most, once the directories are gone from a command line.
static struct sight_phrase title_of(const struct sight_view *view, const struct sight_process_row *row)
{
    const char *title = sight_process_property(view->profile, row->process, SIGHT_PROPERTY_TITLE);
    struct sight_phrase phrase;
    size_t size = 0;
    while (*title && size < TITLE_WIDTH - strlen("..")) {
        if (*title == '/' && (!size || phrase.text[size - 1] == ' '))
            title = (const char *)memrchr(title, '/', strcspn(title, " ")) + 1;
        uint32_t code;
        size_t bytes = sight_text_decode(title, &code);
        for (size_t i = 0; *title && i < SIGHT_MAX(bytes, 1); i++)
            phrase.text[size++] = *title++;
    }
    snprintf(phrase.text + size, sizeof phrase.text - size, "%s", *title ? ".." : "");
    return phrase;
}

void sight_summary_processes(const struct sight_overview *overview, struct sight_buffer *out)
{
    const struct sight_view *view = overview->view;
    const struct sight_process_row *rows = overview->processes.items;
    size_t count = SIGHT_MIN(overview->processes.count, sight_rows_wanted(view, MOST_PROCESSES));
    if (count < 2 || sight_view_is_of_dumps(view))
        return;
    size_t width = strlen("PROCESS");
    for (size_t i = 0; i < count; i++) {
        size_t needed = sight_text_width(title_of(view, &rows[i]).text);
        width = SIGHT_MAX(width, SIGHT_MIN(needed, TITLE_WIDTH));
    }
    sight_put_line(view, SIGHT_STYLE_STRONG, out, "%-*s %7s %9s %5s %8s  WHERE", (int)width, "PROCESS", "PID",
                   "CPU", "SHARE", "PEAK RSS");
    for (const struct sight_process_row *row = rows; row < rows + count; row++) {
        sight_put_cell(title_of(view, row).text, width, out);
        sight_buffer_printf(
            out, " %7" PRIu64 " %9s %5s %8s", sight_process_at(view->profile, row->process)->pid,
            sight_amount_ns((double)row->times.cpu_ns).text,
            sight_amount_percent((double)row->times.cpu_ns, (double)overview->times.cpu_ns, false).text,
            row->peak_rss_bytes ? sight_amount_bytes((double)row->peak_rss_bytes).text : "-");
        put_where(view, row->where, out);
    }
    uint64_t rest_ns = 0;
    for (size_t i = count; i < overview->processes.count; i++)
        rest_ns += rows[i].times.cpu_ns;
    if (count < overview->processes.count)
        sight_put_line(view, SIGHT_STYLE_FAINT, out, "and %zu more, with %s of CPU time",
                       overview->processes.count - count, sight_amount_ns((double)rest_ns).text);
    sight_buffer_byte(out, '\n');
}

static struct sight_phrase group_name(const struct sight_overview *overview,
                                      const struct sight_thread_group *group)
{
    const struct sight_view *view = overview->view;
    const struct sight_thread *thread = sight_thread_at(view->profile, group->thread);
    const char *name = group->same_name
                           ? view->threads[group->thread].name
                           : sight_string(&view->profile->catalog, view->threads[group->thread].family);
    char tail[32] = "";
    if (group->count > 1)
        snprintf(tail, sizeof tail, " x%zu", group->count);
    else if (overview->processes.count > 1)
        snprintf(tail, sizeof tail, " [%" PRIu64 "]", sight_process_at(view->profile, thread->process)->pid);
    struct sight_phrase phrase;
    struct sight_phrase ractor = sight_phrase_ractor(view, group->thread);
    if (!*ractor.text)
        snprintf(phrase.text, sizeof phrase.text, "%.200s%s", name, tail);
    else if (thread->name)
        snprintf(phrase.text, sizeof phrase.text, "Ractor %.100s: %.200s%s", ractor.text, name, tail);
    else
        snprintf(phrase.text, sizeof phrase.text, "Ractor %.100s%s", ractor.text, tail);
    return phrase;
}

static int state_width(enum sight_state state)
{
    return SIGHT_MAX((int)strlen(sight_state_name(state)), 4);
}

static void write_group(const struct sight_overview *overview, const struct sight_thread_group *group,
                        size_t width, uint32_t states, struct sight_buffer *out)
{
    if (group->idle)
        sight_put_style(overview->view, SIGHT_STYLE_FAINT, out);
    sight_put_cell(group_name(overview, group).text, width, out);
    for (enum sight_state state = 0; state < SIGHT_STATES; state++) {
        if (!(states & 1U << state))
            continue;
        uint64_t ns = group->times.states_ns[state];
        sight_buffer_printf(
            out, " %*s", state_width(state),
            ns ? sight_amount_percent((double)ns, (double)sight_times_wall_ns(&group->times), false).text
               : "-");
    }
    put_where(overview->view, group->where, out);
    if (group->idle)
        sight_put_style(overview->view, SIGHT_STYLE_PLAIN, out);
}

static void write_hidden_groups(const struct sight_overview *overview, size_t shown, struct sight_buffer *out)
{
    size_t threads = 0;
    size_t idle = 0;
    for (size_t i = shown; i < overview->groups.count; i++) {
        threads += overview->groups.items[i].count;
        idle += overview->groups.items[i].idle ? overview->groups.items[i].count : 0;
    }
    if (threads)
        sight_put_line(overview->view, SIGHT_STYLE_FAINT, out, "and %s, %s idle",
                       sight_phrase_count(threads, "more thread", "more threads").text,
                       idle == threads ? "all" : sight_amount_count((double)idle).text);
}

// A bit for each state whose share does not round to 0%.
static uint32_t notable_states(const struct sight_times *times)
{
    uint32_t states = 0;
    for (enum sight_state state = 0; state < SIGHT_STATES; state++)
        states |= (uint32_t)(times->states_ns[state] > sight_times_wall_ns(times) / 200) << state;
    return states;
}

void sight_summary_threads(const struct sight_overview *overview, struct sight_buffer *out)
{
    const struct sight_thread_group *groups = overview->groups.items;
    if (sight_times_wall_ns(&overview->times) == overview->times.states_ns[SIGHT_STATE_UNKNOWN] &&
        overview->thread_count < 2)
        return;
    size_t count = SIGHT_MIN(overview->groups.count, sight_rows_wanted(overview->view, MOST_THREAD_ROWS));
    size_t width = strlen("THREAD");
    uint32_t states = ~(1U << SIGHT_STATE_STARVED | 1U << SIGHT_STATE_UNKNOWN);
    for (size_t i = 0; i < count; i++) {
        size_t needed = sight_text_width(group_name(overview, &groups[i]).text);
        width = SIGHT_MAX(width, SIGHT_MIN(needed, NAME_WIDTH));
        states |= notable_states(&groups[i].times);
    }
    sight_put_style(overview->view, SIGHT_STYLE_STRONG, out);
    sight_put_cell("THREAD", width + 1, out);
    for (enum sight_state state = 0; state < SIGHT_STATES; state++) {
        if (states & 1U << state)
            sight_buffer_printf(out, " %*s", state_width(state), sight_state_name(state));
    }
    sight_put_line(overview->view, SIGHT_STYLE_STRONG, out, "  WHERE");
    for (size_t i = 0; i < count; i++)
        write_group(overview, &groups[i], width + 1, states, out);
    write_hidden_groups(overview, count, out);
    sight_buffer_byte(out, '\n');
}
