// The stacks that lead to a value, depth first, so that sums over callees need only go through an array.
#pragma once

#include "analysis/totals.h"

struct sight_outline_row {
    struct sight_total self;
    sight_id frame, site_frame;
    uint32_t depth; // 0 for a root; its caller is the last row before it that is less deep
};

struct sight_outline {
    struct sight_outline_row *items;
    size_t count;
    uint64_t sum, sample_sum;
    uint32_t levels; // one more than the greatest depth
};

// Of the view's metric. Deinit is due either way.
bool sight_outline_init(struct sight_outline *outline, const struct sight_view *view,
                        struct sight_error *err);
// The same, of other totals over the view's stacks.
bool sight_outline_init_from(struct sight_outline *outline, const struct sight_view *view,
                             const struct sight_totals *totals, struct sight_error *err);
void sight_outline_deinit(struct sight_outline *outline);
