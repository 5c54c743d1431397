#include "findings/overlaps.h"

#include "findings/blame.h"
#include "findings/loops.h"

#define KIND(name) (1U << SIGHT_FINDING_##name)

enum {
    CALLS = KIND(REPEATED_WAITS) | KIND(SLOW_CALL),
    // Their savings are only the part that can be told apart.
    UNDERSTATED = KIND(CONNECTION_CHURN) | KIND(CACHE_INVALIDATION),
    GENERAL = KIND(GC_PRESSURE) | KIND(HOT_SPOT),
};

// The kinds that each kind can explain.
static const struct {
    uint32_t in_place; // in the same code, whatever their size
    uint32_t if_alike; // in the same code, unless they are far larger
    uint32_t anywhere;
} explains[SIGHT_FINDING_KINDS] = {
    [SIGHT_FINDING_SLOW_REQUIRE] = { .in_place = GENERAL },
    [SIGHT_FINDING_THREAD_GROWTH] = { .in_place = KIND(GVL_CONTENTION) },
    [SIGHT_FINDING_LOCK_CONTENTION] = { .if_alike = CALLS | KIND(HOT_SPOT) },
    [SIGHT_FINDING_GVL_CONTENTION] = { .if_alike = KIND(HOT_SPOT) },
    [SIGHT_FINDING_CONNECTION_CHURN] = { .in_place = CALLS | KIND(HOT_SPOT) },
    [SIGHT_FINDING_REPEATED_QUERIES] = { .in_place = KIND(REPEATED_WAITS),
                                         .if_alike = KIND(SLOW_CALL) | KIND(HOT_SPOT) },
    [SIGHT_FINDING_SLOW_QUERY] = { .if_alike = CALLS | KIND(HOT_SPOT) },
    [SIGHT_FINDING_REPEATED_WAITS] = { .if_alike = KIND(SLOW_CALL) | KIND(HOT_SPOT) },
    [SIGHT_FINDING_SLOW_CALL] = { .if_alike = KIND(HOT_SPOT) },
    [SIGHT_FINDING_CACHE_INVALIDATION] = { .anywhere = GENERAL },
    [SIGHT_FINDING_EXCEPTIONS] = { .in_place = GENERAL, .if_alike = KIND(SLOW_REGEXP) },
    [SIGHT_FINDING_SLOW_REGEXP] = { .in_place = GENERAL, .if_alike = KIND(QUADRATIC) },
    [SIGHT_FINDING_QUADRATIC] = { .in_place = GENERAL },
    [SIGHT_FINDING_GC_PRESSURE] = { .in_place = KIND(HOT_SPOT) },
};

// A script's top level is on every stack, so it counts only as the site.
static bool leads_to(const struct sight_view *view, const struct sight_finding *outer,
                     const struct sight_finding *inner)
{
    sight_id method = sight_site_method(view, outer->stack);
    sight_id site = view->code.stacks[inner->explained ? inner->explained : inner->stack].site;
    if (!sight_is_script(view, view->code.stacks[outer->stack].site)) {
        while (site && sight_site_method(view, site) != method)
            site = sight_caller_site(&view->code, site);
    }
    return site &&
           (sight_site_method(view, site) == method || sight_site_method(view, inner->stack) == method);
}

static bool is_explained_by(const struct sight_view *view, const struct sight_finding *general,
                            const struct sight_finding *specific)
{
    uint32_t kind = 1U << general->kind;
    bool alike = specific->saving_ns >= general->saving_ns / 3;
    // A recorded client waits as long as its server does for the GVL.
    bool its_client = specific->kind == SIGHT_FINDING_GVL_CONTENTION &&
                      general->kind == SIGHT_FINDING_SLOW_CALL &&
                      specific->saving_ns >= general->saving_ns / 4 * 3 && specific->thread &&
                      sight_thread_at(view->profile, specific->thread)->process !=
                          sight_thread_at(view->profile, general->thread)->process;
    if (its_client || explains[specific->kind].anywhere & kind)
        return true;
    return (explains[specific->kind].in_place & kind ||
            (alike && explains[specific->kind].if_alike & kind)) &&
           general->stack && specific->stack &&
           (leads_to(view, specific, general) || leads_to(view, general, specific) ||
            (general->explained &&
             sight_site_method(view, general->explained) == sight_site_method(view, specific->explained)));
}

// The list is in the order of the kinds, and a finding that is dropped explains nothing.
void sight_findings_drop_overlaps(struct sight_findings *findings, const struct sight_view *view)
{
    size_t kept = 0;
    SIGHT_EACH (finding, &findings->list) {
        size_t i = 0;
        while (i < kept && !is_explained_by(view, finding, &findings->list.items[i]))
            i++;
        if (i == kept) {
            findings->list.items[kept++] = *finding;
            continue;
        }
        struct sight_finding *specific = &findings->list.items[i];
        if (1U << specific->kind & UNDERSTATED)
            specific->standing_for_ns = SIGHT_MAX(specific->standing_for_ns, finding->saving_ns);
        free(finding->facts);
    }
    findings->list.count = kept;
}
