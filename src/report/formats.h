// The table of all formats that a view can be written in.
#pragma once

#include "export/format.h"

extern const struct sight_format sight_format_summary, sight_format_summary_by_line, sight_format_json,
    sight_format_markdown, sight_format_html;

// Ends in NULL.
extern const struct sight_format *const sight_formats[];

// By `name`; when that is NULL, by the longest suffix of `path`; failing both, the summary.
// An unknown name is a usage error.
const struct sight_format *sight_format_pick(const char *name, const char *path, struct sight_error *err);
// A usage error for an unknown table, and for options about tables that the format would ignore.
bool sight_format_check(const struct sight_format *format, const struct sight_view_options *options,
                        struct sight_error *err);
