#include "analysis/rollup.h"

enum {
    LOOKAHEAD = 16
};

struct walk {
    const sight_id *groups;
    struct sight_rollup *rollups;
    sight_id *path; // groups, by depth
    uint32_t depth;
    struct sight_total passed;
};

static struct sight_rollup *rollup_of(const struct walk *walk, sight_id frame)
{
    return &walk->rollups[walk->groups ? walk->groups[frame] : frame];
}

// A group's total is what is passed between entering its outermost frame and leaving it.
static void enter(struct walk *walk, const struct sight_outline_row *row)
{
    struct sight_rollup *rollup = rollup_of(walk, row->frame);
    walk->path[walk->depth++] = (sight_id)(rollup - walk->rollups);
    if (!rollup->open++) {
        rollup->total -= walk->passed.value;
        rollup->total_samples -= walk->passed.samples;
    }
    if (!row->self.value)
        return;
    walk->passed.value += row->self.value;
    walk->passed.samples += row->self.samples;
    rollup->self += row->self.value;
    rollup->self_samples += row->self.samples;
    rollup_of(walk, row->site_frame)->own += row->self.value;
    rollup_of(walk, row->site_frame)->own_samples += row->self.samples;
}

static void leave(struct walk *walk, uint32_t depth)
{
    while (walk->depth > depth) {
        struct sight_rollup *rollup = &walk->rollups[walk->path[--walk->depth]];
        if (!--rollup->open) {
            rollup->total += walk->passed.value;
            rollup->total_samples += walk->passed.samples;
        }
    }
}

struct sight_rollup *sight_roll_up(const struct sight_outline *outline, const sight_id *groups,
                                   size_t group_count)
{
    struct walk walk = { .groups = groups, .path = calloc((size_t)outline->levels + 1, sizeof *walk.path) };
    walk.rollups = walk.path ? calloc(group_count, sizeof *walk.rollups) : NULL;
    for (size_t i = 0; walk.rollups && i < outline->count; i++) {
        const struct sight_outline_row *row = &outline->items[i];
        if (i + LOOKAHEAD + LOOKAHEAD < outline->count) {
            if (groups)
                __builtin_prefetch(&groups[row[LOOKAHEAD + LOOKAHEAD].frame]);
            __builtin_prefetch(&rollup_of(&walk, row[LOOKAHEAD].frame)->self);
            __builtin_prefetch(&rollup_of(&walk, row[LOOKAHEAD].frame)->open);
        }
        leave(&walk, row->depth);
        enter(&walk, row);
    }
    leave(&walk, 0);
    free(walk.path);
    return walk.rollups;
}
