// Growth as the censuses alone show it. They cannot tell old garbage from live objects, except just after a
// major GC.
#pragma once

#include "findings/memory/censuses.h"

struct sight_method_growth {
    const struct sight_level *last;
    double bytes_per_second;
    bool confirmed; // by a major GC late in the recording
};

typedef SIGHT_ARRAY(struct sight_method_growth) sight_method_growths;

// One for each method and process. False when out of memory.
bool sight_find_method_growths(const struct sight_view *view, const struct sight_censuses *censuses,
                               sight_method_growths *growths);
