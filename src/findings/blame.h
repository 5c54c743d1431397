// Adds up amounts by the application method that they happened in, within groups of the caller's choosing.
#pragma once

#include "analysis/view.h"

// The sums of what each sample stands for, squared.
struct sight_squares {
    double objects, bytes;
};

struct sight_charge {
    sight_id group;
    sight_id stack, thread; // an example, from the line that has most of the value
    uint64_t value, count, samples;
    struct sight_squares squares; // for memory
};

struct sight_blame {
    const struct sight_view *view;
    struct sight_table lines;
    SIGHT_ARRAY(struct sight_charge) batch;   // not yet in `lines`
    SIGHT_ARRAY(struct sight_charge) methods; // once finished: by group, then by falling value
    uint64_t value, count, samples;           // of all groups
    struct sight_squares squares;
};

struct sight_blame sight_blame_start(const struct sight_view *view);
void sight_blame_add(struct sight_blame *blame, struct sight_charge charge);
// Adds bytes and objects by class: of all ALLOCATION events, or of the last HEAP censuses.
void sight_blame_memory(struct sight_blame *blame, enum sight_event_kind kind);
// False when memory ran out at any point.
bool sight_blame_finish(struct sight_blame *blame);
void sight_blame_deinit(struct sight_blame *blame);

// The group's largest charge, which its others follow; NULL when it has none.
const struct sight_charge *sight_blame_top(const struct sight_blame *blame, sight_id group);
// The same, but an application method wins unless other code has more than twice as much.
const struct sight_charge *sight_blame_culprit(const struct sight_blame *blame, sight_id group);
uint64_t sight_blame_sum(const struct sight_blame *blame, sight_id group);
// In place of finishing: orders the charges by falling value alone, so the three above are of no use.
bool sight_blame_rank(struct sight_blame *blame);

// The effective samples of the amount that is estimated worse.
uint64_t sight_even_samples(uint64_t objects, uint64_t bytes, uint64_t samples, struct sight_squares squares);
void sight_squares_add(struct sight_squares *sum, struct sight_squares more);
struct sight_squares sight_slice_squares(const struct sight_slice *slice);

// The stack cut after the frame that its site calls; 0 when the site is its leaf.
static inline sight_id sight_site_callee(const struct sight_view *view, sight_id stack)
{
    sight_id callee = 0;
    for (sight_id site = view->code.stacks[stack].site; stack > site;
         stack = sight_stack_at(&view->profile->catalog, stack).parent)
        callee = stack;
    return callee;
}

// A string id that is the same for all stacks whose site is in one method.
static inline sight_id sight_site_method(const struct sight_view *view, sight_id stack)
{
    return view->code.stacks[stack].site_method;
}
