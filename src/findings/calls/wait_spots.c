#include "findings/calls/wait_spots.h"

#include <string.h>

#include "analysis/waits.h"
#include "base/sort.h"

static uint64_t by_place(const void *item)
{
    const struct sight_spot *spot = item;
    return (uint64_t)spot->stack << 32 | spot->thread;
}

// What a suspended fiber waits for shows in the scheduler's hook that Ruby called.
static enum sight_reason fiber_reason(const struct sight_view *view, sight_id stack)
{
    const struct sight_catalog *catalog = &view->profile->catalog;
    const char *hook = "";
    for (sight_id site = view->code.stacks[stack].site; stack && stack != site;
         stack = sight_stack_at(catalog, stack).parent) {
        const struct sight_function_facts *facts = &view->code.functions[sight_leaf_function(catalog, stack)];
        if (sight_waits[facts->wait].reason == SIGHT_REASON_CONDVAR)
            return SIGHT_REASON_CONDVAR;
        hook = facts->hook ? sight_string(catalog, facts->method) : hook;
    }
    return strstr(hook, "#io_")            ? SIGHT_REASON_IO
           : strstr(hook, "#kernel_sleep") ? SIGHT_REASON_SLEEP
                                           : SIGHT_REASON_QUEUE;
}

static bool add_wait(struct sight_wait_spots *waits, const struct sight_view *view,
                     const struct sight_slice *slice)
{
    struct sight_units *units = &waits->units[slice->thread];
    bool fiber = slice->event->kind == SIGHT_EVENT_FIBER_WAIT;
    enum sight_reason reason = fiber ? fiber_reason(view, slice->stack) : slice->reason;
    bool asleep = reason == SIGHT_REASON_SLEEP;
    bool io = reason == SIGHT_REASON_IO && (fiber || slice->state == SIGHT_STATE_IO);
    if (!asleep && !io) {
        units->idle_waits += fiber ? slice->count : 0;
        units->thread_idle_waits += slice->state == SIGHT_STATE_IDLE ? slice->count : 0;
        return true;
    }
    units->io_waits += io ? slice->count : 0;
    units->has_fibers |= fiber;
    units->fiber_io_ns += fiber && io ? slice->duration_ns : 0;
    return SIGHT_PUSH(&waits->spots, (struct sight_spot){ slice->thread, slice->stack, slice->duration_ns,
                                                          slice->count, asleep, fiber });
}

// Sorting costs less than a hash table here, and lets later passes go through the stacks in order.
static bool merge_spots(struct sight_wait_spots *waits)
{
    if (!SIGHT_SORT(&waits->spots, by_place))
        return false;
    size_t count = 0;
    SIGHT_EACH (spot, &waits->spots) {
        if (count && by_place(spot) == by_place(&waits->spots.items[count - 1])) {
            count--;
            spot->ns += waits->spots.items[count].ns;
            spot->count += waits->spots.items[count].count;
        }
        waits->spots.items[count++] = *spot;
    }
    waits->spots.count = count;
    return true;
}

bool sight_wait_spots_init(struct sight_wait_spots *waits, const struct sight_view *view)
{
    *waits = (struct sight_wait_spots){ .units = calloc((size_t)view->profile->threads.last + 1,
                                                        sizeof *waits->units) };
    if (!waits->units)
        return false;
    for (struct sight_slice slice = { 0 }; sight_view_next(view, &slice);) {
        if (sight_is_span(view, &slice, SIGHT_SPAN_REQUEST))
            waits->units[slice.thread].requests += slice.count;
        bool timed = slice.event->kind == SIGHT_EVENT_TIME || slice.event->kind == SIGHT_EVENT_FIBER_WAIT;
        if (timed && !add_wait(waits, view, &slice))
            return false;
    }
    return merge_spots(waits);
}

void sight_wait_spots_deinit(struct sight_wait_spots *waits)
{
    SIGHT_FREE(&waits->spots);
    free(waits->units);
}
