// Classes or constants keep changing after warm-up. The change itself is the smaller part of the cost: the
// rest is spread over the calls that then miss their caches, and the code that a JIT compiles again.
#include "findings/blame.h"
#include "findings/cpu/causes.h"

static const double LEAST_SHARE = 0.07, LEAST_RUN_SHARE = 0.04;
static const double LEAST_LATE_SHARE = 0.25;

static bool defines(const struct sight_tallies *tallies, const struct sight_cpu_tally *tally)
{
    return tallies->stacks[tally->stack].called & SIGHT_DOES_DEFINE &&
           tallies->view->code.stacks[tally->stack].in_application && !tallies->stacks[tally->stack].loading;
}

// A JIT that is still patching code late in the run does so for whoever keeps defining.
static struct sight_claim claim(const struct sight_tallies *tallies, const struct sight_cpu_tally *tally,
                                const void *context)
{
    if (defines(tallies, tally))
        return (struct sight_claim){ tally->ns, 0 };
    bool late = (double)tally->late_ns >= LEAST_LATE_SHARE * (double)tally->ns;
    return (struct sight_claim){ late ? tally->routine_ns[SIGHT_IN_PROTECT] : 0, *(const sight_id *)context };
}

static bool confirm(const struct sight_tallies *tallies, struct sight_finding *finding,
                    struct sight_cpu_cause *cause, const void *context)
{
    (void)context;
    const struct sight_view *view = tallies->view;
    uint64_t ns = 0;
    uint64_t late_ns = 0;
    SIGHT_EACH_ROW (const struct sight_cpu_tally, tally, &tallies->cpu) {
        if (defines(tallies, tally) && sight_site_method(view, tally->stack) == sight_site_method(view, finding->stack)) {
            ns += tally->ns;
            late_ns += tally->late_ns;
        }
    }
    cause->operation = sight_outermost_call(tallies, finding->stack, SIGHT_DOES_DEFINE);
    return (double)late_ns >= LEAST_LATE_SHARE * (double)ns;
}

bool sight_find_cache_invalidation(const struct sight_view *view, struct sight_findings *findings)
{
    (void)view;
    const struct sight_cpu_tally *most = NULL;
    SIGHT_EACH_ROW (const struct sight_cpu_tally, tally, &findings->tallies.cpu) {
        if (defines(&findings->tallies, tally) && (!most || tally->late_ns > most->late_ns))
            most = tally;
    }
    return !most || sight_find_cpu_causes(&(struct sight_cpu_rule){ SIGHT_FINDING_CACHE_INVALIDATION, LEAST_SHARE,
                                                                    LEAST_RUN_SHARE, claim, confirm, &most->stack },
                                          findings);
}
