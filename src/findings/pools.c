#include "findings/pools.h"

#include "findings/loops.h"

enum {
    MOST_METHODS = 12,
    LEAST_WAITS = 5,
    // A worker takes its next job within so many methods of its thread's start.
    WORKER_DEPTH = 2,
};

// The methods that a waiter stands in, innermost first. Ranks count from 1.
struct approach {
    sight_id methods[MOST_METHODS + 1];
    sight_id entries[MOST_METHODS + 1]; // the function by which the waiter came into each: it may be a block
    sight_id stacks[MOST_METHODS + 1];  // cut after that function
    uint8_t last;
};

static uint8_t rank_of(const struct approach *approach, sight_id method)
{
    for (uint8_t rank = 1; rank <= approach->last; rank++) {
        if (approach->methods[rank] == method)
            return rank;
    }
    return 0;
}

static struct approach approach_of(const struct sight_view *view, sight_id waiter)
{
    const struct sight_catalog *catalog = &view->profile->catalog;
    struct approach approach = { 0 };
    for (sight_id stack = waiter; stack && approach.last < MOST_METHODS;
         stack = sight_stack_at(catalog, stack).parent) {
        const struct sight_function_facts *facts = &view->code.functions[sight_leaf_function(catalog, stack)];
        if ((facts->owner != SIGHT_OWNER_APPLICATION && facts->owner != SIGHT_OWNER_GEM) ||
            rank_of(&approach, facts->method))
            continue;
        approach.methods[++approach.last] = facts->method;
    }
    for (sight_id stack = waiter; stack; stack = sight_stack_at(catalog, stack).parent) {
        sight_id function = sight_leaf_function(catalog, stack);
        uint8_t rank = rank_of(&approach, view->code.functions[function].method);
        approach.entries[rank] = function;
        approach.stacks[rank] = stack;
    }
    return approach;
}

// Whether some other thread of the process was active often enough to have ended the waits.
static bool has_producer(const struct sight_view *view, const struct sight_waiters *waiters,
                         const struct sight_blame *insiders, uint8_t rank)
{
    const struct sight_profile *profile = view->profile;
    uint64_t waits = 0;
    uint64_t cpu_ns = 0;
    sight_id holders = view->threads[sight_blame_top(insiders, rank)->thread].family;
    for (sight_id id = 1; id <= profile->threads.last; id++) {
        if (waiters->threads[id] ||
            sight_thread_at(profile, id)->process != sight_thread_at(profile, waiters->thread)->process ||
            (view->threads[id].family == holders && holders == view->threads[waiters->thread].family))
            continue;
        waits += view->threads[id].times.waits;
        cpu_ns += view->threads[id].times.cpu_ns;
    }
    return SIGHT_EXCESS(waits, waiters->thread_count) > waiters->count / 16 ||
           cpu_ns > (view->to_ns - view->from_ns) / 5;
}

// A pool that is used up and a work queue that is half busy have stacks of one shape. But a queue needs a
// producer, and its workers wait near the start of their threads, once for each job.
static bool waits_for_a_turn(const struct sight_tallies *tallies, const struct sight_view *view,
                             const struct sight_waiters *waiters, const struct approach *approach,
                             const struct sight_blame *insiders, uint8_t rank)
{
    bool many_each = waiters->count >= 2 * waiters->thread_count;
    size_t depth = sight_method_depth(view, approach->stacks[rank]);
    if (depth > WORKER_DEPTH || (depth && tallies->loops[approach->stacks[rank]]))
        return true;
    if (!many_each)
        return depth == WORKER_DEPTH &&
               waiters->ns < waiters->thread_count * (view->to_ns - view->from_ns) / 4 * 3;
    return !has_producer(view, waiters, insiders, rank);
}

// By the stack and not the state, since a thread that was woken there may then wait for a CPU.
static bool awaits_threads(const struct sight_view *view, sight_id stack)
{
    enum sight_reason reason = view->code.stacks[stack].reason;
    return reason == SIGHT_REASON_QUEUE || reason == SIGHT_REASON_CONDVAR || reason == SIGHT_REASON_MUTEX ||
           reason == SIGHT_REASON_JOIN;
}

// Groups the time that is not spent waiting by the innermost of the approach's methods that it is under.
// A thread's block is named after the method that started it, which other threads may be in for other work.
// So but for a known pool, they must have come in as the waiter did.
static bool blame_insiders(const struct sight_view *view, const struct approach *approach,
                           sight_id sole_waiter, bool by_any_entry, struct sight_blame *blame)
{
    const struct sight_catalog *catalog = &view->profile->catalog;
    uint8_t *ranks = calloc((size_t)catalog->stacks.last + 1, 1);
    if (!ranks)
        return false;
    for (sight_id id = 1; id <= catalog->stacks.last; id++) {
        sight_id function = sight_leaf_function(catalog, id);
        const struct sight_function_facts *facts = &view->code.functions[function];
        uint8_t own = facts->script && !facts->block ? 0 : rank_of(approach, facts->method);
        own = (by_any_entry && !facts->script) || function == approach->entries[own] ? own : 0;
        uint8_t inherited = ranks[sight_stack_at(catalog, id).parent];
        ranks[id] = own && (!inherited || own < inherited) ? own : inherited;
    }
    for (struct sight_slice slice = { 0 }; sight_view_next_of(view, SIGHT_EVENT_TIME, &slice);) {
        if (ranks[slice.stack] && slice.thread != sole_waiter && slice.state != SIGHT_STATE_LOCK &&
            slice.state != SIGHT_STATE_GVL && !awaits_threads(view, slice.stack))
            sight_blame_add(
                blame,
                (struct sight_charge){
                    ranks[slice.stack], slice.stack, slice.thread, slice.duration_ns, 0, 0, { 0, 0 } });
    }
    free(ranks);
    return sight_blame_finish(blame);
}

static bool infer(struct sight_pool *pool, const struct sight_tallies *tallies, const struct sight_view *view,
                  const struct sight_waiters *waiters)
{
    uint32_t roles = tallies->stacks[waiters->stack].called;
    struct approach approach = approach_of(view, waiters->stack);
    struct sight_blame insiders = sight_blame_start(view);
    // A thread that waits alone cannot have held what it waited for.
    bool whole = blame_insiders(view, &approach, waiters->thread_count == 1 ? waiters->thread : 0,
                                roles & SIGHT_DOES_LEND, &insiders);
    // Whenever somebody waits, somebody holds.
    uint64_t expected_ns = SIGHT_MIN(waiters->ns, view->to_ns - view->from_ns);
    uint8_t rank = 1;
    while (whole && rank <= approach.last && sight_blame_sum(&insiders, rank) <= expected_ns / 4)
        rank++;
    if (whole && rank <= approach.last) {
        pool->held_ns = sight_blame_sum(&insiders, rank);
        pool->holder = *sight_blame_culprit(&insiders, rank);
    }
    pool->is_resource =
        roles & SIGHT_DOES_LEND || (!(roles & SIGHT_DOES_HAND_OVER) && waiters->count >= LEAST_WAITS &&
                                    pool->held_ns > expected_ns / 2 &&
                                    waits_for_a_turn(tallies, view, waiters, &approach, &insiders, rank));
    sight_blame_deinit(&insiders);
    return whole;
}

bool sight_infer_pool(struct sight_pool *pool, const struct sight_tallies *tallies,
                      const struct sight_waiters *waiters)
{
    const struct sight_view *view = tallies->view;
    *pool = (struct sight_pool){ 0 };
    // The filters may have left only the waiters.
    bool partial = view->options.thread_glob || view->options.label_count || view->options.method;
    struct sight_view wider = { 0 };
    bool whole = (!partial || sight_wider_view_init(&wider, view, SIGHT_WIDEN_TO_PROCESSES)) &&
                 infer(pool, tallies, partial ? &wider : view, waiters);
    sight_wider_view_deinit(&wider);
    return whole;
}
