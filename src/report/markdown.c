// The summary for a pull request or a coding agent. The target's text stands only in code spans and fenced
// blocks, where Markdown, HTML, links and mentions mean nothing.
#include <string.h>

#include "analysis/phrases.h"
#include "base/text.h"
#include "report/crash.h"
#include "report/formats.h"
#include "report/method.h"
#include "report/sections.h"
#include "report/summary.h"
#include "report/terminal.h"
#include "report/words/words.h"

enum {
    MOST_BYTES = 60000, // a comment on GitHub holds 65,536 characters
    FINDINGS_BYTES = MOST_BYTES / 3,
    PART_BYTES = MOST_BYTES / 20, // for the text around the tables, and kept back for each further table
    FRAME_BYTES = 200,            // a block's heading, and its note of what was left out
    MOST_FINDINGS = 8,
    LINE_WIDTH = 400,
};

static size_t longest_backticks(const char *text, size_t size)
{
    size_t longest = 0;
    for (size_t i = 0, run = 0; i < size; i++) {
        run = text[i] == '`' ? run + 1 : 0;
        longest = SIGHT_MAX(longest, run);
    }
    return longest;
}

static void put_backticks(size_t count, struct sight_buffer *out)
{
    while (count--)
        sight_buffer_byte(out, '`');
}

static void put_code(const char *text, struct sight_buffer *out)
{
    struct sight_buffer line = { 0 };
    sight_put_text(text, LINE_WIDTH, &line);
    text = sight_buffer_string(&line);
    size_t inner = longest_backticks(text, strlen(text));
    put_backticks(inner + 1, out);
    sight_buffer_printf(out, inner ? " %s " : "%s", text);
    put_backticks(inner + 1, out);
    out->failed |= line.failed;
    sight_buffer_deinit(&line);
}

// Takes the printable lines out of `lines`, and writes as many as fit in `room` bytes.
static void put_block(const char *title, struct sight_buffer *lines, size_t room, struct sight_buffer *out)
{
    const char *text = sight_buffer_string(lines);
    size_t size = strlen(text);
    while (size > 1 && text[size - 2] == '\n')
        size--;
    size_t kept = 0;
    size_t left_out = 0;
    size_t fence = 3;
    for (size_t at = 0, next; at < size; at = next) {
        next = at + strcspn(text + at, "\n") + 1;
        size_t needed = SIGHT_MAX(fence, longest_backticks(text + at, next - at) + 1);
        if (left_out || next + 2 * needed + FRAME_BYTES > room) {
            left_out++;
        } else {
            kept = next;
            fence = needed;
        }
    }
    if (size > 1) {
        if (title)
            sight_buffer_printf(out, "### %s\n\n", title);
        put_backticks(fence, out);
        sight_buffer_printf(out, "text\n%.*s", (int)kept, text);
        put_backticks(fence, out);
        sight_buffer_text(out, "\n\n");
    }
    if (left_out)
        sight_buffer_printf(out, "%s did not fit; `-f summary` has no limit.\n\n",
                            sight_phrase_count(left_out, "more line", "more lines").text);
    out->failed |= lines->failed;
    lines->size = 0;
}

static void write_finding(const struct sight_view *view, const struct sight_finding *finding, size_t number,
                          struct sight_buffer *out)
{
    struct sight_words words;
    out->failed |= !sight_words_init(&words, view, finding);
    sight_buffer_printf(out, "### %zu. %s\n\n", number, sight_finding_kind_name(finding->kind));
    put_code(sight_buffer_string(&words.message), out);
    sight_buffer_text(out, "\n\n");
    char line[1024];
    for (const char *at = sight_buffer_string(&words.evidence); *at;) {
        size_t size = strcspn(at, "\n");
        *(char *)mempcpy(line, at, SIGHT_MIN(size, sizeof line - 1)) = 0;
        sight_buffer_text(out, "- ");
        put_code(line, out);
        sight_buffer_byte(out, '\n');
        at += size + 1;
    }
    sight_buffer_text(out, "- Try: ");
    put_code(sight_buffer_string(&words.suggestion), out);
    sight_buffer_text(out, "\n\n");
    sight_words_deinit(&words);
}

static void write_findings(const struct sight_overview *overview, struct sight_buffer *out)
{
    size_t count = overview->findings.list.count;
    size_t most = SIGHT_MIN(count, sight_rows_wanted(overview->view, MOST_FINDINGS));
    size_t start = out->size;
    size_t shown = 0;
    for (; shown < most; shown++) {
        size_t before = out->size;
        write_finding(overview->view, &overview->findings.list.items[shown], shown + 1, out);
        if (out->size - start > FINDINGS_BYTES) {
            out->size = before;
            break;
        }
    }
    if (shown < count)
        sight_buffer_printf(out, "And %s, in `rbsight report -f json`.\n\n",
                            sight_phrase_count(count - shown, "smaller finding", "smaller findings").text);
}

// `end` is the size that `out` must stay within.
static void write_sections(const struct sight_overview *overview, struct sight_buffer *lines, size_t end,
                           struct sight_buffer *out)
{
    size_t left = 0;
    for (const struct sight_section *section = sight_sections; section->write; section++)
        left += sight_section_is_shown(overview->view, section);
    for (const struct sight_section *section = sight_sections; section->write; section++) {
        if (!sight_section_is_shown(overview->view, section))
            continue;
        section->write(overview, lines);
        size_t room = SIGHT_EXCESS(end, out->size);
        size_t even_share = room / SIGHT_MAX(left, 1);
        left--;
        put_block(section->title, lines, SIGHT_MAX(SIGHT_EXCESS(room, left * PART_BYTES), even_share), out);
    }
}

static void write_overview(const struct sight_overview *overview, struct sight_buffer *lines,
                           struct sight_buffer *out)
{
    size_t end = out->size + MOST_BYTES - PART_BYTES;
    bool whole = sight_report_is_whole(overview->view);
    sight_summary_headline(overview, out);
    if (whole) {
        sight_crashes_text(overview->view, lines);
        put_block("Crash", lines, FINDINGS_BYTES, out);
        write_findings(overview, out);
        if (!overview->findings.list.count)
            sight_summary_verdict(overview, lines);
        put_block(NULL, lines, PART_BYTES, out);
    }
    size_t size = out->size;
    write_sections(overview, lines, end, out);
    if (out->size == size && !whole)
        sight_buffer_printf(out, "%s\n\n", sight_section_emptiness(overview->view));
    sight_summary_footer(overview, lines);
    put_block("Notes", lines, PART_BYTES - FRAME_BYTES, out);
}

static bool write_markdown(const struct sight_view *view, struct sight_buffer *out, struct sight_error *err)
{
    struct sight_view plain = *view;
    plain.options.color = false;
    struct sight_buffer lines = { 0 };
    struct sight_overview overview = { 0 };
    bool made;
    sight_buffer_text(out, "## rbsight profile\n\n");
    if (view->options.method && sight_report_is_whole(view)) {
        made = sight_method_write_text(&plain, &lines, err);
        put_block(NULL, &lines, MOST_BYTES - FRAME_BYTES, out);
    } else if ((made = sight_overview_init(&overview, &plain, SIGHT_OF_BUSY_TIME, err))) {
        write_overview(&overview, &lines, out);
    }
    out->size -= !out->failed;
    sight_overview_deinit(&overview);
    sight_buffer_deinit(&lines);
    return made && (!out->failed || sight_fail_memory(err));
}

const struct sight_format sight_format_markdown = {
    .name = "markdown",
    .suffixes = { ".md" },
    .media_type = "text/markdown; charset=utf-8",
    .has_tables = true,
    .write = write_markdown,
};
