#include "findings/deadlock.h"

#include "profile/step.h"

enum {
    LASTING_MS = 100, // the waits of a recording must overlap for this long
    SAMPLES_MIN = 8,  // or an event of several waits may stand for many short ones
};

// A thread's last unbroken wait for one lock and one owner.
struct wait {
    const struct sight_event *event;
    uint64_t from_ns, to_ns;
    sight_id next; // the thread that it waits for
    sight_id visited_from;
};

// A sum is one unbroken wait only if it fills its step. Its parts were placed by their middles.
static uint64_t leeway_ns(const struct sight_event *event)
{
    return event->step ? SIGHT_MIN(2 * SIGHT_SECOND, sight_step_ns(event->step) / 8) : SIGHT_MS;
}

static void add_wait(struct wait *wait, const struct sight_slice *slice)
{
    const struct sight_event *event = slice->event;
    if (event->kind != SIGHT_EVENT_TIME || event->activity != SIGHT_ACTIVITY_BLOCKED ||
        slice->time_ns < wait->from_ns || (event->count > 1 && event->samples < SAMPLES_MIN))
        return;
    if (event->step && (event->drawn || event->count > 1 ||
                        event->duration_ns + leeway_ns(event) < sight_step_ns(event->step)))
        return;
    bool goes_on = wait->event && wait->event->lock == event->lock &&
                   wait->event->cause_thread == event->cause_thread && !event->count &&
                   slice->time_ns <= wait->to_ns + SIGHT_MAX(leeway_ns(event), leeway_ns(wait->event));
    if (!goes_on)
        wait->from_ns = slice->time_ns;
    wait->to_ns = slice->time_ns + slice->duration_ns;
    wait->event = event;
    wait->next = event->cause_thread;
}

static sight_id next_thread(const struct wait *waits, sight_id thread)
{
    return waits[thread].next;
}

// A join does not say whom it waits for. One that lasts to the end, with the lock that a thread waits for
// which the joining method has started, is taken to wait for that thread.
static void add_joins(const struct sight_view *view, struct wait *waits, const struct wait *joins)
{
    for (sight_id id = 1; id <= view->profile->threads.last; id++) {
        const struct wait *wait = &waits[id];
        const struct wait *join = &joins[wait->next];
        if (!wait->event || !wait->event->lock || !join->event || join->to_ns < waits[wait->next].to_ns)
            continue;
        uint64_t ended_ns =
            SIGHT_MIN(view->to_ns, sight_process_at(view->profile, join->event->process)->ended_ns);
        const struct sight_stack_facts *joiner = &view->code.stacks[join->event->stack];
        const struct sight_function_facts *origin =
            &view->code.functions[view->code.stacks[wait->event->stack].root];
        bool lasts = SIGHT_MIN(join->to_ns, wait->to_ns) + SIGHT_SECOND / 2 >= ended_ns &&
                     join->from_ns + SIGHT_SECOND < join->to_ns;
        if (lasts && !origin->script && origin->method == joiner->site_method) {
            sight_id holder = wait->next;
            waits[holder] = *join;
            waits[holder].next = id;
        }
    }
}

static uint64_t overlap_ns(const struct wait *waits, sight_id first)
{
    uint64_t from_ns = 0;
    uint64_t to_ns = UINT64_MAX;
    sight_id thread = first;
    do {
        from_ns = SIGHT_MAX(from_ns, waits[thread].from_ns);
        to_ns = SIGHT_MIN(to_ns, waits[thread].to_ns);
    } while ((thread = next_thread(waits, thread)) != first);
    return SIGHT_EXCESS(to_ns, from_ns);
}

static bool add_cycle(const struct sight_view *view, const struct wait *waits, sight_id first,
                      struct sight_findings *findings)
{
    uint64_t lasted_ns = overlap_ns(waits, first);
    // A snapshot's window is an instant.
    if (!lasted_ns || lasted_ns < SIGHT_MIN(LASTING_MS * SIGHT_MS, view->to_ns - view->from_ns))
        return true;
    struct sight_finding finding = { .kind = SIGHT_FINDING_DEADLOCK,
                                     .metric = SIGHT_METRIC_WALL,
                                     .thread = first,
                                     .stack = waits[first].event->stack };
    struct sight_deadlock deadlock = { 0 };
    sight_id thread = first;
    do {
        if (finding.count < SIGHT_COUNT(deadlock.members))
            deadlock.members[finding.count] =
                (struct sight_deadlock_member){ thread, waits[thread].event->stack,
                                                next_thread(waits, thread) };
        finding.count++;
        finding.saving_ns += lasted_ns;
    } while ((thread = next_thread(waits, thread)) != first);
    return sight_findings_add(findings, view, finding, &deadlock, sizeof deadlock);
}

bool sight_is_deadlocked(const struct sight_view *view, const struct sight_findings *findings,
                         sight_id method)
{
    SIGHT_EACH (finding, &findings->list) {
        const struct sight_deadlock *deadlock = finding->facts;
        size_t count = finding->kind == SIGHT_FINDING_DEADLOCK ? finding->count : 0;
        for (size_t i = 0; i < count && i < SIGHT_COUNT(deadlock->members); i++) {
            if (view->code.stacks[deadlock->members[i].stack].site_method == method)
                return true;
        }
    }
    return false;
}

bool sight_find_deadlock(const struct sight_view *view, struct sight_findings *findings)
{
    sight_id last = view->profile->threads.last;
    struct wait *waits = calloc(2 * ((size_t)last + 1), sizeof *waits);
    if (!waits)
        return false;
    struct wait *joins = waits + last + 1;
    for (struct sight_slice slice = { 0 }; sight_view_next(view, &slice);) {
        const struct sight_event *event = slice.event;
        if (slice.thread && event->lock && event->cause_thread && event->cause_thread != event->thread)
            add_wait(&waits[slice.thread], &slice);
        else if (slice.thread && slice.reason == SIGHT_REASON_JOIN)
            add_wait(&joins[slice.thread], &slice);
    }
    add_joins(view, waits, joins);
    bool ok = true;
    for (sight_id start = 1; ok && start <= last; start++) {
        sight_id thread = start;
        for (; waits[thread].event && !waits[thread].visited_from; thread = next_thread(waits, thread))
            waits[thread].visited_from = start;
        if (waits[thread].visited_from == start)
            ok = add_cycle(view, waits, thread, findings);
    }
    free(waits);
    return ok;
}
