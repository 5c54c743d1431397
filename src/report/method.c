#include "report/method.h"

#include <stdio.h>
#include <string.h>

#include "analysis/focus.h"
#include "analysis/notes.h"
#include "analysis/source.h"
#include "report/terminal.h"
#include "report/values.h"

enum {
    MOST_ROWS = 12,
    CONTEXT_LINES = 5,
    SOURCE_WIDTH = 160,
};

static struct sight_amount amount_of(const struct sight_view *view, uint64_t value)
{
    return value ? sight_amount(sight_metrics[view->options.metric].unit, (double)value)
                 : (struct sight_amount){ "" };
}

static void put_share(const struct sight_view *view, uint64_t value, uint64_t total, struct sight_buffer *out)
{
    sight_buffer_printf(out, "%9s %6s", amount_of(view, value).text,
                        value ? sight_amount_percent((double)value, (double)total, true).text : "");
}

static void write_rows(const struct sight_view *view, const sight_focus_rows *rows, uint64_t total,
                       const char *title, const char *nobody, struct sight_buffer *out)
{
    const struct sight_catalog *catalog = &view->profile->catalog;
    sight_put_line(view, SIGHT_STYLE_STRONG, out, "%9s %6s  %s", "TOTAL", "SHARE", title);
    size_t most = sight_rows_wanted(view, MOST_ROWS);
    for (size_t i = 0; i < rows->count && i < most; i++) {
        const struct sight_focus_row *row = &rows->items[i];
        struct sight_function function = sight_named_function(&view->code, row->function);
        put_share(view, row->value, total, out);
        sight_buffer_text(out, "  ");
        sight_put_function(view, row->function ? sight_string(catalog, function.name) : nobody, row->function,
                           row->line ? row->line : function.first_line, out);
        sight_buffer_byte(out, '\n');
    }
    if (rows->count > most)
        sight_put_line(view, SIGHT_STYLE_FAINT, out, "and %zu more", rows->count - most);
    sight_buffer_byte(out, '\n');
}

static void write_line(const struct sight_view *view, const struct sight_focus *focus,
                       struct sight_focus_row row, char *text, struct sight_buffer *out)
{
    text[strcspn(text, "\r\n")] = 0;
    for (char *tab = text; (tab = strchr(tab, '\t'));)
        *tab = ' ';
    put_share(view, row.value, focus->total, out);
    sight_buffer_printf(out, " %9s %5u  ", amount_of(view, row.self).text, row.line);
    sight_put_text(text, SOURCE_WIDTH, out);
    sight_buffer_byte(out, '\n');
}

// From the method's first line to its end, if that is near the last line with a value, leaving out long
// stretches without. Returns the first row that the file had no line for.
static size_t write_source(const struct sight_view *view, const struct sight_focus *focus, size_t next,
                           FILE *file, struct sight_buffer *out)
{
    const struct sight_focus_row *rows = focus->lines.items;
    uint32_t first = sight_function_at(&view->profile->catalog, focus->function).first_line;
    first = SIGHT_MAX(1, first && first < rows[next].line ? first : rows[next].line);
    uint32_t previous = first;
    char *text = NULL;
    size_t capacity = 0;
    size_t first_indent = 0;
    bool skipping = false;
    for (uint32_t line = 1; getline(&text, &capacity, file) >= 0; line++) {
        size_t indent = strspn(text, " \t");
        first_indent = line == first ? indent : first_indent;
        if (next == focus->lines.count) {
            bool closes = indent == first_indent && strncmp(text + indent, "end", strlen("end")) == 0;
            if (line > previous + CONTEXT_LINES || (indent <= first_indent && !closes))
                break;
            write_line(view, focus, (struct sight_focus_row){ .line = line }, text, out);
        } else if (line == rows[next].line) {
            write_line(view, focus, rows[next++], text, out);
            previous = line;
            skipping = false;
        } else if (line >= first &&
                   (line <= previous + CONTEXT_LINES || line + CONTEXT_LINES >= rows[next].line)) {
            write_line(view, focus, (struct sight_focus_row){ .line = line }, text, out);
        } else if (line >= first && !skipping) {
            skipping = true;
            sight_buffer_printf(out, "%32s\n", "...");
        }
    }
    free(text);
    return next;
}

static void write_lines(const struct sight_view *view, const struct sight_focus *focus,
                        struct sight_buffer *out)
{
    const struct sight_catalog *catalog = &view->profile->catalog;
    const char *path = sight_string(catalog, sight_function_at(catalog, focus->function).file);
    const struct sight_focus_row *rows = focus->lines.items;
    if (!*path)
        return;
    FILE *file = sight_source_open(view, path);
    sight_put_line(view, SIGHT_STYLE_STRONG, out, "%9s %6s %9s %5s  %.300s%s", "TOTAL", "SHARE", "SELF",
                   "LINE", path, file ? "" : " (not readable here)");
    size_t next = rows->line ? 0 : 1;
    if (file && next < focus->lines.count)
        next = write_source(view, focus, next, file, out);
    for (; next < focus->lines.count; next++)
        write_line(view, focus, rows[next], (char[]){ "" }, out);
    if (!rows->line) {
        put_share(view, rows->value, focus->total, out);
        sight_buffer_printf(out, " %9s %5s  (line unknown)\n", amount_of(view, rows->self).text, "?");
    }
    if (file)
        (void)fclose(file);
}

static void write_focus(const struct sight_view *view, const struct sight_focus *focus,
                        struct sight_buffer *out)
{
    const struct sight_catalog *catalog = &view->profile->catalog;
    const struct sight_metric_info *metric = &sight_metrics[view->options.metric];
    sight_put_function(view, sight_string(catalog, view->method), focus->function,
                       sight_function_at(catalog, focus->function).first_line, out);
    sight_buffer_byte(out, '\n');
    if (!focus->total) {
        sight_explain_emptiness(view, out);
        return;
    }
    sight_buffer_printf(out, "%s, %s of %s %s; %s in its own code\n\n", amount_of(view, focus->total).text,
                        sight_amount_percent((double)focus->total, (double)focus->whole, true).text,
                        view->options.metric == SIGHT_METRIC_WALL ? "busy" : "all", metric->title,
                        sight_amount(metric->unit, (double)focus->self).text);
    write_rows(view, &focus->callers, focus->total, "CALLERS", "(the thread's start)", out);
    write_rows(view, &focus->callees, focus->total, "CALLEES", "(its own code)", out);
    write_lines(view, focus, out);
}

bool sight_method_write_text(const struct sight_view *view, struct sight_buffer *out, struct sight_error *err)
{
    struct sight_focus focus;
    bool made = sight_focus_init(&focus, view, err);
    if (made)
        write_focus(view, &focus, out);
    sight_focus_deinit(&focus);
    return made && (!out->failed || sight_fail_memory(err));
}

static void write_rows_json(const struct sight_view *view, const char *key, const sight_focus_rows *rows,
                            struct sight_json *json)
{
    sight_json_array(json, key);
    SIGHT_EACH (row, rows) {
        if (!row->function)
            continue;
        sight_json_object(json, NULL);
        sight_json_function(json, view, view->code.functions[row->function].name, row->function, row->line);
        sight_json_value(json, "total", view->options.metric, row->value);
        sight_json_value(json, "self", view->options.metric, row->self);
        sight_json_end_object(json);
    }
    sight_json_end_array(json);
}

void sight_method_write_json(const struct sight_view *view, struct sight_json *json)
{
    struct sight_focus focus;
    json->out->failed |= !sight_focus_init(&focus, view, NULL);
    sight_json_object(json, "method");
    sight_json_function(json, view, view->method, focus.function,
                        sight_function_at(&view->profile->catalog, focus.function).first_line);
    sight_json_value(json, "total", view->options.metric, focus.total);
    sight_json_value(json, "self", view->options.metric, focus.self);
    write_rows_json(view, "callers", &focus.callers, json);
    write_rows_json(view, "callees", &focus.callees, json);
    write_rows_json(view, "lines", &focus.lines, json);
    sight_json_end_object(json);
    sight_focus_deinit(&focus);
}
