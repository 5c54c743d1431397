// Loads what a report asks for: files and directories, within a window of time, in bounded memory.
#pragma once

#include "analysis/view.h"
#include "history/when.h"

enum sight_part {
    SIGHT_PART_WHOLE,
    SIGHT_PART_BEFORE_AT,
    SIGHT_PART_AFTER_AT,
};

struct sight_selection {
    char *const *operands; // files, directories, and "-" for stdin
    size_t count;
    struct sight_times_asked times;
    enum sight_part part;
    bool for_timeline; // the spells of --timeline are worth far more memory
};

// Initializes, loads and finishes a profile. Reads the labels in `options`, and sets its window. Deinit is
// due either way.
bool sight_history_load(struct sight_profile *profile, const struct sight_selection *selection,
                        struct sight_view_options *options, struct sight_error *err);
