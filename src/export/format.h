// A way to write a view. Each is one file, and one row in report/formats.c.
#pragma once

#include "analysis/view.h"
#include "base/buffer.h"

struct sight_format {
    const char *name;
    const char *suffixes[3]; // that pick it, the usual one first
    const char *media_type;
    bool binary;
    bool has_tables; // so --show, --top and --tail apply
    bool (*write)(const struct sight_view *view, struct sight_buffer *out, struct sight_error *err);
};

extern const struct sight_format sight_format_flamegraph, sight_format_collapsed, sight_format_firefox,
    sight_format_perfetto, sight_format_pprof, sight_format_speedscope, sight_format_callgrind,
    sight_format_otlp;
