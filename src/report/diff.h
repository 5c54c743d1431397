// The formats that a comparison can be written in.
#pragma once

#include "analysis/changes/diff.h"
#include "base/buffer.h"

struct sight_diff_format {
    const char *name; // that of a format of reports, whose suffixes pick it too
    bool (*write)(const struct sight_diff *diff, struct sight_buffer *out, struct sight_error *err);
};

// Ends in a row of zeros.
extern const struct sight_diff_format sight_diff_formats[];

bool sight_diff_write_json(const struct sight_diff *diff, struct sight_buffer *out, struct sight_error *err);
