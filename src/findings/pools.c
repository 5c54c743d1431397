#include "findings/pools.h"
#include "base/words.h"

enum {
    MOST_METHODS = 12,
    LEAST_WAITS = 5,
};

// The methods that a waiter stands in, innermost first, up to the caller of its site. Ranks count from 1.
struct approach {
    sight_id methods[MOST_METHODS + 1];
    sight_id entries[MOST_METHODS + 1]; // the function by which the waiter came into each: it may be a block
    uint8_t last, site;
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
        if (approach.site)
            break;
        if (facts->owner == SIGHT_OWNER_APPLICATION)
            approach.site = approach.last;
    }
    approach.site = approach.site ? approach.site : approach.last;
    for (sight_id stack = waiter; stack; stack = sight_stack_at(catalog, stack).parent) {
        sight_id function = sight_leaf_function(catalog, stack);
        approach.entries[rank_of(&approach, view->code.functions[function].method)] = function;
    }
    return approach;
}

static bool mentions(const struct sight_view *view, const struct approach *approach, const char *const *words)
{
    for (uint8_t rank = 1; rank <= approach->site; rank++) {
        if (sight_contains_any(sight_string(&view->profile->catalog, approach->methods[rank]), words))
            return true;
    }
    return false;
}

static bool is_named_as_pool(const struct sight_view *view, const struct approach *approach)
{
    static const char *const resources[] = { "Pool#",    "Pool.",   "Semaphore", "#checkout",
                                             "#acquire", "#borrow", "#lease",    NULL };
    return mentions(view, approach, resources);
}

// A pool that is used up and a work queue that is half busy have stacks of one shape. Only names differ.
static bool is_resource(const struct sight_view *view, const struct approach *approach, bool saturated)
{
    static const char *const executors[] = { "ThreadPool", "WorkerPool", "Executor", NULL };
    static const char *const handovers[] = { "Queue",   "Worker", "Channel", "Mailbox",  "Inbox",    "Latch",
                                             "Barrier", "Event",  "Future",  "Promise",  "Consumer", "#pop",
                                             "#shift",  "#take",  "#next",   "#receive", "#await",   NULL };
    return !mentions(view, approach, executors) &&
           (is_named_as_pool(view, approach) || (saturated && !mentions(view, approach, handovers)));
}

// Groups the time that is not spent waiting by the innermost of the approach's methods that it is under.
// A thread's block is named after the method that started it, which other threads may be in for other work.
// So where no name speaks of a pool, they must have come in as the waiter did.
static bool blame_insiders(const struct sight_view *view, const struct approach *approach,
                           sight_id sole_waiter, struct sight_blame *blame)
{
    const struct sight_catalog *catalog = &view->profile->catalog;
    uint8_t *ranks = calloc((size_t)catalog->stacks.last + 1, 1);
    if (!ranks)
        return false;
    bool by_any_entry = is_named_as_pool(view, approach);
    for (sight_id id = 1; id <= catalog->stacks.last; id++) {
        sight_id function = sight_leaf_function(catalog, id);
        const struct sight_function_facts *facts = &view->code.functions[function];
        uint8_t own = facts->script ? 0 : rank_of(approach, facts->method);
        own = by_any_entry || function == approach->entries[own] ? own : 0;
        uint8_t inherited = ranks[sight_stack_at(catalog, id).parent];
        ranks[id] = own && (!inherited || own < inherited) ? own : inherited;
    }
    for (struct sight_slice slice = { 0 }; sight_view_next_of(view, SIGHT_EVENT_TIME, &slice);) {
        if (ranks[slice.stack] && slice.thread != sole_waiter && slice.state != SIGHT_STATE_LOCK &&
            slice.state != SIGHT_STATE_GVL)
            sight_blame_add(
                blame,
                (struct sight_charge){
                    ranks[slice.stack], slice.stack, slice.thread, slice.duration_ns, 0, 0, { 0, 0 } });
    }
    free(ranks);
    return sight_blame_finish(blame);
}

static bool infer(struct sight_pool *pool, const struct sight_view *view, sight_id waiter,
                  sight_id sole_waiter, uint64_t wait_ns, uint64_t count)
{
    struct approach approach = approach_of(view, waiter);
    struct sight_blame insiders = sight_blame_start(view);
    bool whole = blame_insiders(view, &approach, sole_waiter, &insiders);
    // Whenever somebody waits, somebody holds.
    uint64_t expected_ns = SIGHT_MIN(wait_ns, view->to_ns - view->from_ns);
    for (uint8_t rank = 1; whole && !pool->held_ns && rank <= approach.last; rank++) {
        uint64_t held_ns = sight_blame_sum(&insiders, rank);
        if (held_ns > expected_ns / 4) {
            pool->held_ns = held_ns;
            pool->holder = *sight_blame_culprit(&insiders, rank);
        }
    }
    pool->is_resource = is_resource(view, &approach, count >= LEAST_WAITS && pool->held_ns > expected_ns / 2);
    sight_blame_deinit(&insiders);
    return whole;
}

bool sight_infer_pool(struct sight_pool *pool, const struct sight_view *view, sight_id waiter,
                      sight_id sole_waiter, uint64_t wait_ns, uint64_t count)
{
    *pool = (struct sight_pool){ 0 };
    // The filters may have left only the waiters.
    bool partial = view->options.thread_glob || view->options.label_count || view->options.method;
    struct sight_view wider = { 0 };
    bool whole = (!partial || sight_wider_view_init(&wider, view, SIGHT_WIDEN_TO_PROCESSES)) &&
                 infer(pool, partial ? &wider : view, waiter, sole_waiter, wait_ns, count);
    sight_wider_view_deinit(&wider);
    return whole;
}
