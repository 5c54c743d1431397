// A metric by the stack that it is charged to.
#pragma once

#include "analysis/view.h"

struct sight_total {
    uint64_t value;
    uint64_t samples; // the observations behind it
};

struct sight_totals {
    struct sight_total *items; // by stack id, up to the catalog's last; that of stack 0 is zero
    size_t count;
    uint64_t sum, sample_sum;
};

// Of the view's metric. Deinit is due either way.
bool sight_totals_init(struct sight_totals *totals, const struct sight_view *view, struct sight_error *err);
// All zero, for `count` stacks. Deinit is due either way.
bool sight_totals_init_empty(struct sight_totals *totals, size_t count, struct sight_error *err);
void sight_totals_deinit(struct sight_totals *totals);
// Adds a slice that sight_view_next_value gave.
void sight_totals_add(struct sight_totals *totals, sight_id stack, const struct sight_slice *slice);
