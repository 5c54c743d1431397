// Ranges of addresses that do not overlap, each with a value, to be searched once they are sorted.
#pragma once

#include <stdint.h>

#include "base/array.h"

struct sight_range {
    uint64_t start, end;
    uint64_t value;
};

struct sight_ranges {
    SIGHT_ARRAY(struct sight_range) list;
};

void sight_ranges_sort(struct sight_ranges *ranges);
// The last of those that start nearest below `address`, if it holds it; else NULL.
const struct sight_range *sight_ranges_find(const struct sight_ranges *ranges, uint64_t address);
