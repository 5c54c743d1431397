#include "export/holders.h"

// A spell with the GVL, of which each Ractor has its own.
struct tenure {
    sight_id process;
    uint32_t ractor;
    uint64_t start_ns, end_ns;
    sight_id thread;
};

struct tenures {
    struct tenure *items;
    size_t count;
};

static int compare_tenures(const void *left, const void *right)
{
    const struct tenure *a = left;
    const struct tenure *b = right;
    if (a->process != b->process)
        return a->process < b->process ? -1 : 1;
    if (a->ractor != b->ractor)
        return a->ractor < b->ractor ? -1 : 1;
    return (a->start_ns > b->start_ns) - (a->start_ns < b->start_ns);
}

static struct tenure tenure_of(const struct sight_view *view, const struct sight_slice *slice)
{
    const struct sight_thread *thread = sight_thread_at(view->profile, slice->thread);
    return (struct tenure){ thread->process, thread->ractor, slice->time_ns,
                            slice->time_ns + slice->duration_ns, slice->thread };
}

static bool is_tenure(const struct sight_slice *slice)
{
    return slice->event->kind == SIGHT_EVENT_SPELL &&
           (slice->state == SIGHT_STATE_RUBY || slice->state == SIGHT_STATE_GC);
}

// The last thread to take the GVL before the middle of the wait, if it still had it when the wait began.
static sight_id gvl_holder(const struct tenures *tenures, struct tenure wait)
{
    struct tenure middle = wait;
    middle.start_ns += (wait.end_ns - wait.start_ns) / 2;
    size_t low = 0;
    for (size_t high = tenures->count; low < high;) {
        size_t half = low + (high - low) / 2;
        if (compare_tenures(&tenures->items[half], &middle) <= 0)
            low = half + 1;
        else
            high = half;
    }
    const struct tenure *last = low ? &tenures->items[low - 1] : NULL;
    bool held = last && last->process == wait.process && last->ractor == wait.ractor &&
                last->thread != wait.thread && last->end_ns > wait.start_ns;
    return held ? last->thread : 0;
}

// `holders` is that of the thread's first slice.
static void find_for_thread(const struct sight_view *view, const struct tenures *tenures,
                            struct sight_slices slices, struct sight_holder *holders)
{
    const struct sight_slice *sampled[SIGHT_STATES] = { 0 }; // the latest with a holder
    size_t next = 0;
    SIGHT_EACH (slice, &slices) {
        struct sight_holder *holder = holders++;
        *holder = (struct sight_holder){ slice->event->cause_thread, slice->event->cause_stack };
        if (slice->event->kind != SIGHT_EVENT_SPELL || holder->thread)
            continue;
        uint64_t middle_ns = slice->time_ns + slice->duration_ns / 2;
        for (; next < slices.count && slices.items[next].time_ns <= middle_ns; next++) {
            if (slices.items[next].event->kind == SIGHT_EVENT_TIME && slices.items[next].event->cause_thread)
                sampled[slices.items[next].state] = &slices.items[next];
        }
        if (slice->state == SIGHT_STATE_GVL)
            holder->thread = gvl_holder(tenures, tenure_of(view, slice));
        const struct sight_slice *near = sampled[slice->state];
        if (near && near->time_ns + near->duration_ns > slice->time_ns &&
            (!holder->thread || holder->thread == near->event->cause_thread))
            *holder = (struct sight_holder){ near->event->cause_thread, near->event->cause_stack };
    }
}

struct sight_holder *sight_find_holders(const struct sight_timeline *timeline, const struct sight_view *view)
{
    size_t count = 0;
    SIGHT_EACH (slice, &timeline->all)
        count += is_tenure(slice);
    struct tenures tenures = { calloc(count + 1, sizeof *tenures.items), 0 };
    struct sight_holder *holders = tenures.items ? calloc(timeline->all.count + 1, sizeof *holders) : NULL;
    if (holders) {
        SIGHT_EACH (slice, &timeline->all) {
            if (is_tenure(slice))
                tenures.items[tenures.count++] = tenure_of(view, slice);
        }
        qsort(tenures.items, tenures.count, sizeof *tenures.items, compare_tenures);
        for (sight_id thread = 1; thread <= view->profile->threads.last; thread++)
            find_for_thread(view, &tenures, sight_timeline_thread(timeline, thread),
                            holders + timeline->starts[thread]);
    }
    free(tenures.items);
    return holders;
}
