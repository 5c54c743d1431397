#include "report/terminal.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "analysis/phrases.h"
#include "base/text.h"
#include "base/words.h"

enum {
    NAME_WIDTH = 100,
    FEW_SAMPLES = 400, // a margin of 10%
};

size_t sight_rows_wanted(const struct sight_view *view, size_t usual)
{
    if (view->options.top)
        return view->options.top;
    return view->options.show ? SIZE_MAX : usual;
}

size_t sight_rows_of(const struct sight_view *view, const char *table, size_t usual)
{
    return view->options.show && strcmp(view->options.show, table) != 0 ? usual
                                                                        : sight_rows_wanted(view, usual);
}

bool sight_rows_are_chosen(const struct sight_view *view)
{
    return view->options.top || view->options.show;
}

void sight_put_style(const struct sight_view *view, enum sight_style style, struct sight_buffer *out)
{
    static const char *const escapes[] = { "\033[0m", "\033[1m", "\033[2m", "\033[1;31m", "\033[32m" };
    if (view->options.color)
        sight_buffer_text(out, escapes[style]);
}

void sight_put_line(const struct sight_view *view, enum sight_style style, struct sight_buffer *out,
                    const char *format, ...)
{
    char line[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    sight_put_style(view, style, out);
    sight_text_printable(out, line);
    sight_put_style(view, SIGHT_STYLE_PLAIN, out);
    sight_buffer_byte(out, '\n');
}

void sight_put_lines(const struct sight_buffer *lines, const char *prefix, struct sight_buffer *out)
{
    for (size_t i = 0; i < lines->size; i++) {
        if (!i || lines->bytes[i - 1] == '\n')
            sight_buffer_text(out, prefix);
        sight_buffer_byte(out, lines->bytes[i]);
    }
}

// Combining marks take no column; East Asian scripts and emoji take two.
static size_t character_width(uint32_t code)
{
    static const uint32_t wide[][2] = { { 0x1100, 0x115f },  { 0x2e80, 0xa4cf }, { 0xac00, 0xd7a3 },
                                        { 0xf900, 0xfaff },  { 0xff00, 0xff60 }, { 0x1f300, 0x1faff },
                                        { 0x20000, 0x3fffd } };
    for (size_t i = 0; code >= wide[0][0] && i < SIGHT_COUNT(wide); i++) {
        if (code >= wide[i][0] && code <= wide[i][1])
            return 2;
    }
    return code < 0x300 || code > 0x36f;
}

static size_t printable_width(const char *text)
{
    size_t width = 0;
    uint32_t code;
    for (size_t size; (size = sight_text_decode(text, &code)); text += size)
        width += character_width(code);
    return width;
}

size_t sight_text_width(const char *text)
{
    struct sight_buffer printable = { 0 };
    sight_text_printable(&printable, text);
    size_t width = printable_width(sight_buffer_string(&printable));
    sight_buffer_deinit(&printable);
    return width;
}

size_t sight_put_text(const char *text, size_t width, struct sight_buffer *out)
{
    struct sight_buffer printable = { 0 };
    sight_text_printable(&printable, text);
    text = sight_buffer_string(&printable);
    size_t whole = printable_width(text);
    size_t kept = whole <= width ? whole : SIGHT_EXCESS(width, 2);
    size_t cut_from = kept / 2;
    size_t cut_to = cut_from + whole - kept;
    size_t column = 0;
    size_t written = 0;
    uint32_t code;
    bool marked = false;
    for (size_t size; (size = sight_text_decode(text, &code)); text += size) {
        size_t next = column + character_width(code);
        if (kept == whole || next <= cut_from || column >= cut_to) {
            sight_buffer_append(out, text, size);
            written += next - column;
        } else if (!marked) {
            marked = true;
            sight_buffer_text(out, "..");
            written += 2;
        }
        column = next;
    }
    out->failed |= printable.failed;
    sight_buffer_deinit(&printable);
    return written;
}

void sight_put_cell(const char *text, size_t width, struct sight_buffer *out)
{
    for (size_t written = sight_put_text(text, width, out); written < width; written++)
        sight_buffer_byte(out, ' ');
}

static void put_aside(const struct sight_view *view, const char *text, struct sight_buffer *out)
{
    if (!*text)
        return;
    sight_buffer_text(out, "  ");
    sight_put_style(view, SIGHT_STYLE_FAINT, out);
    sight_put_text(text, NAME_WIDTH, out);
    sight_put_style(view, SIGHT_STYLE_PLAIN, out);
}

void sight_put_site(const struct sight_view *view, struct sight_site site, struct sight_buffer *out)
{
    sight_put_text(site.function, NAME_WIDTH, out);
    put_aside(view, sight_phrase_line(view, site.file, site.line).text, out);
}

void sight_put_function(const struct sight_view *view, const char *name, sight_id function, uint32_t line,
                        struct sight_buffer *out)
{
    const struct sight_catalog *catalog = &view->profile->catalog;
    struct sight_function row = sight_function_at(catalog, function);
    sight_put_site(view, (struct sight_site){ name, sight_string(catalog, row.file), line }, out);
    sight_id gem = view->code.functions[function].gem;
    sight_id home = gem || row.kind == SIGHT_FRAME_C_METHOD ? gem : row.library;
    const char *home_name = sight_base_name(sight_string(catalog, home));
    // A frame without a symbol is named "LIBRARY+0xOFFSET".
    bool repeats = strncmp(name, home_name, strlen(home_name)) == 0 && name[strlen(home_name)] == '+';
    char aside[NAME_WIDTH] = "";
    if (home && !repeats)
        snprintf(aside, sizeof aside, "(%.80s)", home_name);
    put_aside(view, aside, out);
}

void sight_put_margin(const struct sight_view *view, uint64_t samples, struct sight_buffer *out)
{
    char aside[48] = "";
    if (samples && samples < FEW_SAMPLES)
        snprintf(aside, sizeof aside, "±%s", sight_amount_percent(sight_margin(samples), 1, false).text);
    put_aside(view, aside, out);
}
