#include "findings/findings.h"

#include <string.h>

#include "analysis/requests/statements.h"

// A rule sees what those before it found, and does not repeat it.
static const struct rule {
    sight_rule *find;
    uint32_t states; // a bit for each that --state shows its findings under
} rules[] = {
    { sight_find_deadlock, 1U << SIGHT_STATE_LOCK },
    { sight_find_gvl_contention, 1U << SIGHT_STATE_GVL },
    { sight_find_lock_contention, 1U << SIGHT_STATE_LOCK },
    { sight_find_repeated_queries, UINT32_MAX },
    { sight_find_slow_query, UINT32_MAX },
    { sight_find_repeated_waits, 1U << SIGHT_STATE_IO | 1U << SIGHT_STATE_IDLE },
    { sight_find_gc_pressure, 1U << SIGHT_STATE_GC },
    { sight_find_heap_growth, UINT32_MAX },
    { sight_find_slowdown, UINT32_MAX },
};

// A deadlock never ends, so it comes first, and then a slowdown, which is news. Growth costs no time yet, so
// it comes last.
static int compare_findings(const void *left, const void *right)
{
    const struct sight_finding *a = left;
    const struct sight_finding *b = right;
    int order = (strcmp(b->kind, "deadlock") == 0) - (strcmp(a->kind, "deadlock") == 0);
    order = order ? order : (b->endpoint != NULL) - (a->endpoint != NULL);
    if (order)
        return order;
    if (a->lost_ns != b->lost_ns)
        return a->lost_ns > b->lost_ns ? -1 : 1;
    if (a->bytes_per_second != b->bytes_per_second)
        return a->bytes_per_second > b->bytes_per_second ? -1 : 1;
    return (a->stack > b->stack) - (a->stack < b->stack);
}

// Rules compare one state's time with the others'. So --state picks the rules, and hides no time from them.
static bool run_rules(struct sight_findings *findings, const struct sight_view *view)
{
    uint32_t states = view->options.states;
    struct sight_view wider = { 0 };
    bool whole = !states || sight_wider_view_init(&wider, view, SIGHT_WIDEN_TO_ALL_STATES);
    for (size_t i = 0; whole && i < SIGHT_COUNT(rules); i++) {
        if (!states || states & rules[i].states)
            whole = rules[i].find(states ? &wider : view, findings);
    }
    sight_wider_view_deinit(&wider);
    return whole;
}

bool sight_findings_init(struct sight_findings *findings, const struct sight_view *view,
                         struct sight_error *err)
{
    *findings = (struct sight_findings){ .statements = SIGHT_SET(struct sight_statement_key) };
    if (!run_rules(findings, view))
        findings->failed = true;
    SIGHT_EACH (finding, &findings->list) {
        sight_buffer_string(&finding->message);
        sight_buffer_string(&finding->evidence);
        findings->failed |= finding->message.failed || finding->evidence.failed;
    }
    if (findings->list.count)
        qsort(findings->list.items, findings->list.count, sizeof *findings->list.items, compare_findings);
    return !findings->failed || sight_fail_memory(err);
}

void sight_findings_deinit(struct sight_findings *findings)
{
    SIGHT_EACH (finding, &findings->list) {
        sight_buffer_deinit(&finding->message);
        sight_buffer_deinit(&finding->evidence);
    }
    SIGHT_FREE(&findings->list);
    sight_table_deinit(&findings->statements);
}
