#include "report/screen/screen.h"

#include <string.h>

#include "report/sections.h"
#include "report/terminal.h"

// The titles of the tables that explain each kind, the best first.
static const char *const explanations[SIGHT_FINDING_KINDS] = {
    [SIGHT_FINDING_DEADLOCK] = "Threads Waits",
    [SIGHT_FINDING_SLOWDOWN] = "Requests Methods",
    [SIGHT_FINDING_SLOW_REQUIRE] = "Requires",
    [SIGHT_FINDING_THREAD_GROWTH] = "Threads",
    [SIGHT_FINDING_HEAP_GROWTH] = "Holders Memory RSS",
    [SIGHT_FINDING_NATIVE_GROWTH] = "RSS Memory",
    [SIGHT_FINDING_MEMORY_SPIKE] = "RSS Memory",
    [SIGHT_FINDING_LOCK_CONTENTION] = "Waits Threads",
    [SIGHT_FINDING_GVL_CONTENTION] = "Threads Methods",
    [SIGHT_FINDING_CONNECTION_CHURN] = "Waits",
    [SIGHT_FINDING_REPEATED_QUERIES] = "Requests Statements",
    [SIGHT_FINDING_SLOW_QUERY] = "Statements Requests",
    [SIGHT_FINDING_REPEATED_WAITS] = "Waits Fibers",
    [SIGHT_FINDING_SLOW_CALL] = "Waits",
    [SIGHT_FINDING_CACHE_INVALIDATION] = "Methods",
    [SIGHT_FINDING_EXCEPTIONS] = "Methods",
    [SIGHT_FINDING_SLOW_REGEXP] = "Methods",
    [SIGHT_FINDING_QUADRATIC] = "Methods",
    [SIGHT_FINDING_GC_PRESSURE] = "Memory Methods",
    [SIGHT_FINDING_HOT_SPOT] = "Methods",
    [SIGHT_FINDING_CPU_STARVATION] = "Processes Threads",
    [SIGHT_FINDING_JIT] = "Methods",
};
// What a flag of `run` asked for goes first. There is a table of requires only where booting took much of the
// time.
static const char usual_order[] =
    "Memory Holders RSS Fibers Requires Requests Methods Threads Statements Processes Waits";

struct table {
    const struct sight_section *section;
    struct sight_buffer text;
    size_t rank; // the lowest is kept first
    bool kept;
};

size_t sight_count_lines(const struct sight_buffer *text)
{
    size_t lines = 0;
    for (size_t i = 0; i < text->size; i++)
        lines += text->bytes[i] == '\n';
    return lines;
}

static size_t rank_of(const struct sight_overview *overview, size_t findings_shown, const char *title)
{
    if (strcmp(title, "Tests") == 0)
        return 0;
    for (size_t i = 0; i <= findings_shown; i++) {
        const char *titles =
            i < findings_shown ? explanations[overview->findings.list.items[i].kind] : usual_order;
        const char *place = strstr(titles, title);
        if (place)
            return i * sizeof usual_order + (size_t)(place - titles);
    }
    return SIZE_MAX;
}

static void choose(struct table *tables, size_t count, size_t room)
{
    for (size_t turn = 0; turn < count; turn++) {
        struct table *best = NULL;
        for (struct table *table = tables; table < tables + count; table++) {
            if (!table->kept && sight_count_lines(&table->text) <= room &&
                (!best || table->rank < best->rank))
                best = table;
        }
        if (!best)
            return;
        best->kept = true;
        room -= sight_count_lines(&best->text);
    }
}

static void name_the_rest(const struct sight_view *view, const struct table *tables, size_t count,
                          struct sight_buffer *out)
{
    struct sight_buffer titles = { 0 };
    for (const struct table *table = tables; table < tables + count; table++) {
        if (!table->kept)
            sight_buffer_printf(&titles, "%s%s", titles.size ? ", " : "", table->section->title);
    }
    if (titles.size)
        sight_put_line(view, SIGHT_STYLE_FAINT, out, "More tables, in `rbsight report --top 8`: %s.",
                       sight_buffer_string(&titles));
    out->failed |= titles.failed;
    sight_buffer_deinit(&titles);
}

void sight_screen_tables(const struct sight_overview *overview, size_t findings_shown, size_t used_lines,
                         struct sight_buffer *out)
{
    const struct sight_view *view = overview->view;
    SIGHT_ARRAY(struct table) tables = { 0 };
    size_t lines = used_lines;
    for (const struct sight_section *section = sight_sections; section->write; section++) {
        struct table table = { section, .rank = rank_of(overview, findings_shown, section->title) };
        if (sight_section_is_shown(view, section))
            section->write(overview, &table.text);
        lines += sight_count_lines(&table.text);
        bool failed = table.text.failed || !SIGHT_PUSH(&tables, table);
        out->failed |= failed;
        if (failed)
            sight_buffer_deinit(&table.text);
    }
    bool roomy = lines <= SIGHT_SCREEN_LINES || sight_rows_are_chosen(view) || !sight_report_is_whole(view);
    // Notes may fill the screen by themselves, and some table is still due.
    choose(tables.items, tables.count,
           roomy ? SIZE_MAX
                 : SIGHT_MAX(SIGHT_EXCESS(SIGHT_SCREEN_LINES, used_lines + 1), SIGHT_SCREEN_LINES / 3));
    SIGHT_EACH (table, &tables) {
        if (table->kept)
            sight_buffer_text(out, sight_buffer_string(&table->text));
    }
    name_the_rest(view, tables.items, tables.count, out);
    SIGHT_EACH (table, &tables)
        sight_buffer_deinit(&table->text);
    SIGHT_FREE(&tables);
}
