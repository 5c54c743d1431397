// A linear search or copy inside a loop.
#include "findings/blame.h"
#include "findings/cpu/causes.h"

enum {
    NS_PER_NEW_BYTE = 3, // the most that taking pages from the kernel costs
    MOST_FRAMES = 8,     // from the operation to the leaf
};

static const double LEAST_SHARE = 0.35, LEAST_RUN_SHARE = 0.2;
static const double LEAST_COPY_SHARE = 0.3; // of a line's samples, for `+` without a frame

// The call to a linear operation that the stack's time is in; 0 for none. Its block may compare, itself or
// through one method of the application. One that does more is the cost itself, and no search.
static sight_id operation_of(const struct sight_tallies *tallies, sight_id stack)
{
    const struct sight_view *view = tallies->view;
    const struct sight_catalog *catalog = &view->profile->catalog;
    size_t methods = 0;
    if (!tallies->stacks[stack].linear_distance || tallies->stacks[stack].linear_distance > MOST_FRAMES)
        return 0;
    for (size_t i = 0; stack && i < MOST_FRAMES; i++, stack = sight_stack_at(catalog, stack).parent) {
        const struct sight_function_facts *facts = &view->code.functions[sight_leaf_function(catalog, stack)];
        sight_id parent = sight_stack_at(catalog, stack).parent;
        uint32_t roles = sight_leaf_roles(tallies, stack);
        bool called = view->code.stacks[parent].site == parent;
        if (roles & SIGHT_DOES_LINEAR_WORK && called)
            return stack;
        methods += facts->owner == SIGHT_OWNER_APPLICATION && !facts->block;
        if (methods > 1 || roles & SIGHT_DOES_COUNT ||
            (called && facts->owner != SIGHT_OWNER_APPLICATION && (roles & SIGHT_DOES_ITERATE || facts->gem)))
            return 0;
    }
    return 0;
}

// `<<` copies too, but each byte once, into new pages.
static bool copies_without_frame(const struct sight_tallies *tallies, const struct sight_cpu_tally *tally)
{
    return tally->routine_ns[SIGHT_IN_COPY] > NS_PER_NEW_BYTE * tally->paged_bytes &&
           tallies->view->code.stacks[tally->stack].site == tally->stack &&
           (double)tally->routine_ns[SIGHT_IN_COPY] >= LEAST_COPY_SHARE * (double)(tally->ns - tally->gc_ns);
}

// `while` leaves no frame. A search or a copy that takes this long is in some loop, but one sort may be a
// job.
static struct sight_claim claim(const struct sight_tallies *tallies, const struct sight_cpu_tally *tally,
                                const void *context)
{
    (void)context;
    if (copies_without_frame(tallies, tally))
        return (struct sight_claim){ tally->ns, 0 };
    sight_id operation = operation_of(tallies, tally->stack);
    if (!operation || (sight_leaf_roles(tallies, operation) & SIGHT_DOES_SCAN && !tallies->loops[operation]))
        return (struct sight_claim){ 0 };
    return (struct sight_claim){ tally->ns, operation };
}

// Where an operation's time is mostly in a method that its block calls, that method is the cause.
static bool confirm(const struct sight_tallies *tallies, struct sight_finding *finding,
                    struct sight_cpu_cause *cause, const void *context)
{
    (void)context;
    const struct sight_view *view = tallies->view;
    sight_id method = sight_site_method(view, finding->stack);
    uint64_t own_ns = 0;
    SIGHT_EACH_ROW (const struct sight_cpu_tally, tally, &tallies->cpu) {
        sight_id site = view->code.stacks[tally->stack].site;
        bool bare =
            site == tally->stack || sight_leaf_roles(tallies, tally->stack) &
                                        (SIGHT_DOES_LINEAR_WORK | SIGHT_DOES_COMPARE | SIGHT_DOES_ITERATE);
        if (sight_site_method(view, tally->stack) == method && bare)
            own_ns += claim(tallies, tally, NULL).ns;
    }
    cause->operation = view->code.stacks[finding->stack].site == finding->stack ? 0 : finding->stack;
    cause->loop = tallies->loops[finding->stack];
    cause->builds = !cause->operation || sight_leaf_roles(tallies, cause->operation) & SIGHT_DOES_COPY;
    return own_ns >= finding->saving_ns / 3;
}

bool sight_find_quadratic(const struct sight_view *view, struct sight_findings *findings)
{
    (void)view;
    return sight_find_cpu_causes(&(struct sight_cpu_rule){ SIGHT_FINDING_QUADRATIC, LEAST_SHARE,
                                                           LEAST_RUN_SHARE, claim, confirm, NULL },
                                 findings);
}
