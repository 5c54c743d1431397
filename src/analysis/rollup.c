#include "analysis/rollup.h"

struct branch {
    uint64_t total, samples;
    sight_id parent, first_child, next_sibling, group;
};

// Depth first, counting a stack for its group unless a caller is in that group too.
static void add_totals(const struct branch *branches, uint32_t *open, struct sight_rollup *rollups)
{
    for (sight_id id = branches[0].first_child; id;) {
        const struct branch *branch = &branches[id];
        __builtin_prefetch(&branches[branch->next_sibling]);
        if (!open[branch->group]++) {
            rollups[branch->group].total += branch->total;
            rollups[branch->group].total_samples += branch->samples;
        }
        sight_id next = branch->first_child;
        for (; !next && id; id = branches[id].parent) {
            open[branches[id].group]--;
            next = branches[id].next_sibling;
        }
        id = next;
    }
}

static void add_leaves(const struct sight_view *view, const struct sight_totals *totals,
                       const sight_id *groups, struct branch *branches, struct sight_rollup *rollups)
{
    const struct sight_catalog *catalog = &view->profile->catalog;
    for (sight_id id = catalog->stacks.last; id; id--) {
        struct branch *branch = &branches[id];
        branch->total += totals->values[id];
        branch->samples += totals->samples[id];
        if (!branch->total)
            continue;
        struct sight_stack stack = sight_stack_at(catalog, id);
        branch->parent = stack.parent;
        branch->group = groups ? groups[stack.frame] : stack.frame;
        branch->next_sibling = branches[stack.parent].first_child;
        branches[stack.parent].first_child = id;
        branches[stack.parent].total += branch->total;
        branches[stack.parent].samples += branch->samples;
        if (!totals->values[id])
            continue;
        sight_id site = view->code.stacks[id].site_frame;
        struct sight_rollup *owner = &rollups[groups ? groups[site] : site];
        owner->own += totals->values[id];
        owner->own_samples += totals->samples[id];
        rollups[branch->group].self += totals->values[id];
        rollups[branch->group].self_samples += totals->samples[id];
    }
}

struct sight_rollup *sight_roll_up(const struct sight_view *view, const struct sight_totals *totals,
                                   const sight_id *groups, size_t group_count)
{
    struct sight_rollup *rollups = calloc(group_count, sizeof *rollups);
    struct branch *branches = calloc(totals->count, sizeof *branches);
    uint32_t *open = calloc(group_count, sizeof *open);
    if (rollups && branches && open) {
        add_leaves(view, totals, groups, branches, rollups);
        add_totals(branches, open, rollups);
    } else {
        free(rollups);
        rollups = NULL;
    }
    free(branches);
    free(open);
    return rollups;
}
