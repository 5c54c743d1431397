// Classes or constants keep changing after warm-up. The change itself is the smaller part of the cost: the
// rest is spread over the calls that then miss their caches, and the code that a JIT compiles again.
#include "findings/blame.h"
#include "findings/cpu/causes.h"

enum {
    LEAST_CONSTANTS = 30
};

static const double LEAST_SHARE = 0.07, LEAST_RUN_SHARE = 0.04;
static const double LEAST_LATE_SHARE = 0.25;

static bool defines(const struct sight_tallies *tallies, const struct sight_cpu_tally *tally)
{
    return tallies->stacks[tally->stack].called & SIGHT_DOES_DEFINE &&
           tallies->view->code.stacks[tally->stack].in_application && !tallies->stacks[tally->stack].loading;
}

// Who keeps changing things.
struct definer {
    sight_id stack;
    uint64_t constants; // that it set in the window's second half; 0 if only samples tell of it
};

// A JIT that is still patching code late in the run does so for that one.
static struct sight_claim claim(const struct sight_tallies *tallies, const struct sight_cpu_tally *tally,
                                const void *context)
{
    const struct definer *definer = context;
    if (defines(tallies, tally))
        return (struct sight_claim){ tally->ns, 0 };
    bool late = (double)tally->late_ns >= LEAST_LATE_SHARE * (double)tally->ns;
    return (struct sight_claim){ late ? tally->routine_ns[SIGHT_IN_PROTECT] : 0, definer->stack };
}

static bool confirm(const struct sight_tallies *tallies, struct sight_finding *finding,
                    struct sight_cpu_cause *cause, const void *context)
{
    const struct definer *definer = context;
    const struct sight_view *view = tallies->view;
    sight_id method = sight_site_method(view, finding->stack);
    uint64_t ns = 0;
    uint64_t late_ns = 0;
    SIGHT_EACH_ROW (const struct sight_cpu_tally, tally, &tallies->cpu) {
        if (defines(tallies, tally) && sight_site_method(view, tally->stack) == method) {
            ns += tally->ns;
            late_ns += tally->late_ns;
        }
    }
    cause->operation = sight_outermost_call(tallies, finding->stack, SIGHT_DOES_DEFINE);
    cause->recompiling_ns = SIGHT_EXCESS(finding->saving_ns, ns);
    return (definer->constants && sight_site_method(view, definer->stack) == method) ||
           (double)late_ns >= LEAST_LATE_SHARE * (double)ns;
}

static bool find_setter(const struct sight_tallies *tallies, struct definer *definer)
{
    const struct sight_view *view = tallies->view;
    struct sight_blame setters = sight_blame_start(view);
    for (struct sight_slice slice = { 0 }; sight_view_next_of(view, SIGHT_EVENT_CONSTANT, &slice);) {
        if (slice.time_ns >= view->from_ns / 2 + view->to_ns / 2 &&
            view->code.stacks[slice.stack].in_application && !tallies->stacks[slice.stack].loading)
            sight_blame_add(&setters, (struct sight_charge){ .stack = slice.stack, .value = slice.count });
    }
    bool whole = sight_blame_rank(&setters);
    if (whole && setters.methods.count && setters.methods.items->value >= LEAST_CONSTANTS)
        *definer = (struct definer){ setters.methods.items->stack, setters.methods.items->value };
    sight_blame_deinit(&setters);
    return whole;
}

bool sight_find_cache_invalidation(const struct sight_view *view, struct sight_findings *findings)
{
    struct definer definer = { 0 };
    uint64_t most_ns = 0;
    SIGHT_EACH_ROW (const struct sight_cpu_tally, tally, &findings->tallies.cpu) {
        if (defines(&findings->tallies, tally) && tally->late_ns > most_ns) {
            most_ns = tally->late_ns;
            definer.stack = tally->stack;
        }
    }
    if (view->kind_counts[SIGHT_EVENT_CONSTANT] && !find_setter(&findings->tallies, &definer))
        return false;
    struct sight_cpu_rule rule = {
        SIGHT_FINDING_CACHE_INVALIDATION, LEAST_SHARE, LEAST_RUN_SHARE, claim, confirm, &definer
    };
    return !definer.stack || sight_find_cpu_causes(&rule, findings);
}
