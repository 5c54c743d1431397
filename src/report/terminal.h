// The pieces that text reports are made of. All text is made printable.
#pragma once

#include "analysis/view.h"
#include "base/buffer.h"

enum sight_style {
    SIGHT_STYLE_PLAIN,
    SIGHT_STYLE_STRONG,
    SIGHT_STYLE_FAINT,
    SIGHT_STYLE_ALERT,
    SIGHT_STYLE_GOOD,
};

// How many rows a table gets, after --top and --show.
size_t sight_rows_wanted(const struct sight_view *view, size_t usual);
// The same in a report that has every table, where --show lifts only the limit of the one that it names.
size_t sight_rows_of(const struct sight_view *view, const char *table, size_t usual);
// Whether the user chose that number, so that small rows are not left out either.
bool sight_rows_are_chosen(const struct sight_view *view);

// Writes nothing unless the view asks for colour.
void sight_put_style(const struct sight_view *view, enum sight_style style, struct sight_buffer *out);
// A whole line in one style. The text is the report's own.
__attribute__((format(printf, 4, 5))) void sight_put_line(const struct sight_view *view,
                                                          enum sight_style style, struct sight_buffer *out,
                                                          const char *format, ...);
// Each line of text that is printable already, after `prefix`.
void sight_put_lines(const struct sight_buffer *lines, const char *prefix, struct sight_buffer *out);
// The columns that text takes once printable.
size_t sight_text_width(const char *text);
// Cuts the middle out of text that is wider than `width`, and returns the columns that it took.
size_t sight_put_text(const char *text, size_t width, struct sight_buffer *out);
// The same, padded to `width`.
void sight_put_cell(const char *text, size_t width, struct sight_buffer *out);
// "Post#title  post.rb:12", without a newline.
void sight_put_site(const struct sight_view *view, struct sight_site site, struct sight_buffer *out);
// A function at one of its lines, with the gem or library that it is from.
void sight_put_function(const struct sight_view *view, const char *name, sight_id function, uint32_t line,
                        struct sight_buffer *out);
// "  ±35%" for an estimate that rests on few samples, else nothing.
void sight_put_margin(const struct sight_view *view, uint64_t samples, struct sight_buffer *out);
