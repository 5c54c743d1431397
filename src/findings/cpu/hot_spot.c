// One application method, with the library code that it calls, takes most of the CPU time.
#include "base/clock.h"
#include "findings/blame.h"
#include "findings/cpu/causes.h"
#include "findings/loops.h"

static const double LEAST_SHARE = 0.5, LEAST_RUN_SHARE = 0.35;
// A quick endpoint has one too, and is none the worse for it.
static const uint64_t LEAST_REQUEST_NS = 50 * SIGHT_MS;
// A method that is this much of the CPU time is also charged with the methods that it calls.
static const double LEAST_CALLER_SHARE = 0.25;

static struct sight_claim claim(const struct sight_tallies *tallies, const struct sight_cpu_tally *tally,
                                const void *context)
{
    const struct sight_view *view = tallies->view;
    sight_id hottest = *(const sight_id *)context;
    const struct sight_stack_facts *facts = &view->code.stacks[tally->stack];
    sight_id site = facts->site;
    if (hottest && facts->caller_method == hottest) {
        while (sight_site_method(view, site) != hottest)
            site = sight_caller_site(&view->code, site);
    }
    return (struct sight_claim){ sight_is_handed_over(view, tally->stack) ? 0 : tally->ns, site };
}

static bool confirm(const struct sight_tallies *tallies, struct sight_finding *finding,
                    struct sight_cpu_cause *cause, const void *context)
{
    (void)finding, (void)context;
    sight_id callee = sight_site_callee(tallies->view, cause->stack);
    cause->operation = sight_leaf_roles(tallies, callee) & SIGHT_DOES_ITERATE ? 0 : callee;
    return !cause->endpoint ||
           cause->part_ns >= LEAST_REQUEST_NS * sight_endpoint_tally_of(tallies, cause->endpoint).requests;
}

bool sight_find_hot_spot(const struct sight_view *view, struct sight_findings *findings)
{
    const struct sight_tallies *tallies = &findings->tallies;
    struct sight_blame methods = sight_blame_start(view);
    SIGHT_EACH_ROW (const struct sight_cpu_tally, tally, &tallies->cpu) {
        if (view->code.stacks[tally->stack].in_method)
            sight_blame_add(&methods, (struct sight_charge){ .stack = tally->stack, .value = tally->ns });
    }
    bool whole = sight_blame_rank(&methods);
    const struct sight_charge *top = methods.methods.items;
    sight_id hottest = 0;
    if (whole && top && (double)top->value >= LEAST_CALLER_SHARE * (double)tallies->cpu_ns &&
        (double)top->value < LEAST_SHARE * (double)tallies->cpu_ns &&
        !view->code
             .functions[sight_leaf_function(&view->profile->catalog, view->code.stacks[top->stack].site)]
             .script)
        hottest = sight_site_method(view, top->stack);
    sight_blame_deinit(&methods);
    // With its helpers, a method must have nearly all of the time.
    struct sight_cpu_rule rule = { SIGHT_FINDING_HOT_SPOT, LEAST_SHARE, LEAST_RUN_SHARE, claim, confirm,
                                   &(sight_id){ 0 } };
    size_t count = findings->list.count;
    whole = whole && sight_find_cpu_causes(&rule, findings);
    rule.least_share = 0.8;
    rule.context = &hottest;
    return whole && (!hottest || findings->list.count > count || sight_find_cpu_causes(&rule, findings));
}
