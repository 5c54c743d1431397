#include "analysis/outline.h"

// A walk of the tree would wait for memory at each branch. Two passes in the order of ids can prefetch.
struct branch {
    uint32_t
        rows; // first those of the stack and its callees; once it is placed, the place of its next callee
    uint32_t levels; // of its frames
};

static void count_rows(const struct sight_catalog *catalog, const struct sight_totals *totals,
                       struct branch *branches)
{
    for (sight_id id = catalog->stacks.last; id; id--) {
        __builtin_prefetch(&branches[sight_parent_behind(catalog, id)]);
        if (branches[id].rows || totals->items[id].value)
            branches[sight_stack_at(catalog, id).parent].rows += ++branches[id].rows;
    }
}

static void place_rows(struct sight_outline *outline, const struct sight_view *view,
                       const struct sight_totals *totals, struct branch *branches)
{
    const struct sight_catalog *catalog = &view->profile->catalog;
    branches[0].rows = 0;
    for (sight_id id = 1; id <= catalog->stacks.last; id++) {
        __builtin_prefetch(&branches[sight_parent_ahead(catalog, id)]);
        if (!branches[id].rows)
            continue;
        struct sight_stack stack = sight_stack_at(catalog, id);
        struct branch caller = branches[stack.parent];
        branches[stack.parent].rows += branches[id].rows;
        branches[id] = (struct branch){ caller.rows + 1, caller.levels + 1 };
        outline->items[caller.rows] =
            (struct sight_outline_row){ totals->items[id], stack.frame, view->code.stacks[id].site_frame,
                                        caller.levels };
        outline->levels = SIGHT_MAX(outline->levels, caller.levels + 1);
    }
}

bool sight_outline_init_from(struct sight_outline *outline, const struct sight_view *view,
                             const struct sight_totals *totals, struct sight_error *err)
{
    *outline = (struct sight_outline){ .sum = totals->sum, .sample_sum = totals->sample_sum };
    struct branch *branches = calloc(totals->count, sizeof *branches);
    if (!branches)
        return sight_fail_memory(err);
    count_rows(&view->profile->catalog, totals, branches);
    outline->items = calloc((size_t)branches[0].rows + 1, sizeof *outline->items);
    if (outline->items) {
        outline->count = branches[0].rows;
        place_rows(outline, view, totals, branches);
    }
    free(branches);
    return outline->items || sight_fail_memory(err);
}

bool sight_outline_init(struct sight_outline *outline, const struct sight_view *view, struct sight_error *err)
{
    *outline = (struct sight_outline){ 0 };
    struct sight_totals totals;
    bool made = sight_totals_init(&totals, view, err) && sight_outline_init_from(outline, view, &totals, err);
    sight_totals_deinit(&totals);
    return made;
}

void sight_outline_deinit(struct sight_outline *outline)
{
    free(outline->items);
    *outline = (struct sight_outline){ 0 };
}
