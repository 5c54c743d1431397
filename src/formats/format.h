// The formats that a profile can be written in and read from. Each is one file and one row.
#pragma once

#include "analysis/view.h"
#include "base/buffer.h"

struct sight_format {
    const char *name;
    const char *suffixes[3]; // that pick it, the usual one first
    const char *media_type;
    bool binary;
    bool (*write)(const struct sight_view *view, struct sight_buffer *out, struct sight_error *err);
};

extern const struct sight_format sight_format_summary, sight_format_summary_by_line, sight_format_json,
    sight_format_html, sight_format_flamegraph, sight_format_collapsed, sight_format_firefox,
    sight_format_perfetto, sight_format_pprof, sight_format_speedscope, sight_format_callgrind,
    sight_format_otlp;

// Ends in NULL.
extern const struct sight_format *const sight_formats[];

// By `name`; when that is NULL, by the longest suffix of `path`; failing both, the summary.
// An unknown name is a usage error.
const struct sight_format *sight_format_pick(const char *name, const char *path, struct sight_error *err);

// Initializes, loads and finishes a profile from recordings and the files of other tools. The path "-" is
// stdin. Deinit is due either way.
bool sight_profile_load(struct sight_profile *profile, char *const *paths, size_t count,
                        struct sight_error *err);

// Replaces the file in one step, so that a failure leaves an existing one as it was. Follows symbolic
// links. Pipes, devices, /dev/stdout and "-" are written to directly.
bool sight_file_replace(const char *path, const struct sight_buffer *contents, struct sight_error *err);
