// Ranges of addresses that do not overlap, each with a value, to be searched once they are sorted.
#pragma once

#include <stdint.h>

#include "base/array.h"

struct sight_span {
    uint64_t start, end;
    uint64_t value;
};

struct sight_spans {
    SIGHT_ARRAY(struct sight_span) list;
};

void sight_spans_sort(struct sight_spans *spans);
// The last of those that start nearest below `address`, if it holds it; else NULL.
const struct sight_span *sight_spans_find(const struct sight_spans *spans, uint64_t address);
