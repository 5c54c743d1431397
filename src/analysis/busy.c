#include "analysis/busy.h"

bool sight_is_resting(const struct sight_view *view, const struct sight_slice *slice)
{
    const struct sight_stack_facts *facts = &view->code.stacks[slice->stack];
    if (view->options.metric == SIGHT_METRIC_FIBER_WAIT)
        return facts->awaits_work;
    if (view->options.metric != SIGHT_METRIC_WALL || slice->state != SIGHT_STATE_IDLE ||
        slice->event->labels || view->options.states || !view->has_work)
        return false;
    return !facts->in_application || facts->awaits_work || slice->reason == SIGHT_REASON_QUEUE ||
           sight_times_are_idle(&view->threads[slice->thread].times);
}

bool sight_outline_init_busy(struct sight_outline *outline, const struct sight_view *view,
                             uint64_t *resting_ns, struct sight_error *err)
{
    enum sight_metric metric = view->options.metric;
    *resting_ns = 0;
    if (metric != SIGHT_METRIC_WALL && metric != SIGHT_METRIC_FIBER_WAIT)
        return sight_outline_init(outline, view, err);
    *outline = (struct sight_outline){ 0 };
    struct sight_totals totals;
    bool made = sight_totals_init_empty(&totals, (size_t)view->profile->catalog.stacks.last + 1, err);
    for (struct sight_slice slice = { 0 }; made && sight_view_next_value(view, metric, &slice);) {
        if (sight_is_resting(view, &slice))
            *resting_ns += slice.value;
        else
            sight_totals_add(&totals, slice.stack, &slice);
    }
    made = made && sight_outline_init_from(outline, view, &totals, err);
    sight_totals_deinit(&totals);
    return made;
}
