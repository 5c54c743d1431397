#include "analysis/totals.h"

bool sight_totals_init_empty(struct sight_totals *totals, size_t count, struct sight_error *err)
{
    *totals = (struct sight_totals){ .items = calloc(count, sizeof *totals->items), .count = count };
    return totals->items || sight_fail_memory(err);
}

void sight_totals_add(struct sight_totals *totals, sight_id stack, const struct sight_slice *slice)
{
    totals->items[stack].value += slice->value;
    totals->items[stack].samples += slice->samples;
    totals->sum += slice->value;
    totals->sample_sum += slice->samples;
}

bool sight_totals_init(struct sight_totals *totals, const struct sight_view *view, struct sight_error *err)
{
    if (!sight_totals_init_empty(totals, (size_t)view->profile->catalog.stacks.last + 1, err))
        return false;
    // A slice waits here while its total is fetched.
    struct sight_slice waiting[16] = { 0 };
    size_t count = 0;
    for (struct sight_slice slice = { 0 }; sight_view_next_value(view, view->options.metric, &slice);) {
        __builtin_prefetch(&totals->items[slice.stack]);
        struct sight_slice *oldest = &waiting[count++ % SIGHT_COUNT(waiting)];
        sight_totals_add(totals, oldest->stack, oldest);
        *oldest = slice;
    }
    for (size_t i = 0; i < SIGHT_COUNT(waiting); i++)
        sight_totals_add(totals, waiting[i].stack, &waiting[i]);
    return true;
}

void sight_totals_deinit(struct sight_totals *totals)
{
    free(totals->items);
    *totals = (struct sight_totals){ 0 };
}
