// What can be told of a recording from the headers of its chunks, without reading it.
#pragma once

#include "base/table.h"
#include "history/strata.h"
#include "history/when.h"

struct sight_survey {
    // Empty unless it is a regular file with a recording that this rbsight reads, not compressed.
    struct sight_span span;
    struct sight_grain grain; // its step is 0 unless the file has a roll-up
    bool readable;            // one of its chunks is whole
    uint64_t bytes;
};

// Adds the streams that its roll-ups stand for to `rolled_streams`, unless that is NULL. With `only_rolled`,
// a file that does not begin with a roll-up is left at that. False, with errno, when it cannot be opened.
bool sight_survey_file(struct sight_survey *survey, const char *path, bool only_rolled,
                       struct sight_table *rolled_streams);
