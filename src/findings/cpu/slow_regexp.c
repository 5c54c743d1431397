// Matching or compiling regexps takes much of the CPU time.
#include "findings/blame.h"
#include "findings/cpu/causes.h"

static const double LEAST_SHARE = 0.3, LEAST_RUN_SHARE = 0.2;
// Of a stack's samples. The engine spends the rest in malloc and in encodings' functions.
static const double LEAST_ENGINE_SHARE = 0.35, LEAST_COMPILER_SHARE = 0.05;

static struct sight_claim claim(const struct sight_tallies *tallies, const struct sight_cpu_tally *tally,
                                const void *context)
{
    (void)context;
    uint64_t engine_ns = tally->routine_ns[SIGHT_IN_MATCH] + tally->routine_ns[SIGHT_IN_REGEXP];
    double own_ns = (double)(tally->ns - tally->gc_ns);
    bool whole = tallies->stacks[tally->stack].called & (SIGHT_DOES_MATCH | SIGHT_DOES_BUILD_REGEXP) ||
                 (double)engine_ns > LEAST_ENGINE_SHARE * own_ns ||
                 (double)tally->routine_ns[SIGHT_IN_REGEXP] > LEAST_COMPILER_SHARE * own_ns;
    return (struct sight_claim){ whole ? tally->ns : engine_ns, 0 };
}

// The regexps of a library, such as a parser's, are not the application's to change.
static bool confirm(const struct sight_tallies *tallies, struct sight_finding *finding,
                    struct sight_cpu_cause *cause, const void *context)
{
    (void)context;
    const struct sight_view *view = tallies->view;
    const struct sight_catalog *catalog = &view->profile->catalog;
    uint64_t building_ns = 0;
    uint64_t matching_ns = 0;
    SIGHT_EACH_ROW (const struct sight_cpu_tally, tally, &tallies->cpu) {
        if (sight_site_method(view, tally->stack) != sight_site_method(view, finding->stack))
            continue;
        uint32_t roles = tallies->stacks[tally->stack].called;
        building_ns += roles & SIGHT_DOES_BUILD_REGEXP ? tally->ns : tally->routine_ns[SIGHT_IN_REGEXP];
        matching_ns += roles & SIGHT_DOES_MATCH ? tally->ns : tally->routine_ns[SIGHT_IN_MATCH];
    }
    cause->builds = 3 * building_ns > matching_ns;
    sight_id site = view->code.stacks[cause->stack].site;
    cause->operation = cause->stack == site ? 0 : cause->stack;
    for (sight_id at = cause->stack; at > site; at = sight_stack_at(catalog, at).parent) {
        const char *file =
            sight_string(catalog, sight_function_at(catalog, sight_leaf_function(catalog, at)).file);
        if (*file && *file != '<')
            return false;
    }
    return true;
}

bool sight_find_slow_regexp(const struct sight_view *view, struct sight_findings *findings)
{
    (void)view;
    return sight_find_cpu_causes(&(struct sight_cpu_rule){ SIGHT_FINDING_SLOW_REGEXP, LEAST_SHARE,
                                                           LEAST_RUN_SHARE, claim, confirm, NULL },
                                 findings);
}
