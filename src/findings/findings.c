#include "findings/findings.h"

#include "analysis/requests/statements.h"
#include "findings/deadlock.h"
#include "findings/heap_growth.h"
#include "findings/memory/memory_spike.h"
#include "findings/memory/native_growth.h"
#include "findings/memory/thread_growth.h"
#include "findings/slow_require.h"

#define ONLY(state) (1U << SIGHT_STATE_##state)
#define ANY_STATE UINT32_MAX

// Findings are ranked within their tier. A deadlock never ends, and a slowdown is news. Growth costs no time
// yet.
enum tier {
    TIER_HANG,
    TIER_NEWS,
    TIER_TIME,
    TIER_MEMORY,
    TIER_ADVICE,
};

static const struct rule {
    const char *name;
    sight_rule *find;
    enum tier tier;
    uint32_t states; // a bit for each that --state shows its findings under
} rules[SIGHT_FINDING_KINDS] = {
    [SIGHT_FINDING_DEADLOCK] = { "deadlock", sight_find_deadlock, TIER_HANG, ONLY(LOCK) },
    [SIGHT_FINDING_SLOWDOWN] = { "slowdown", sight_find_slowdown, TIER_NEWS, ANY_STATE },

    [SIGHT_FINDING_SLOW_REQUIRE] = { "slow_require", sight_find_slow_require, TIER_TIME, ANY_STATE },

    [SIGHT_FINDING_THREAD_GROWTH] = { "thread_growth", sight_find_thread_growth, TIER_MEMORY, ANY_STATE },

    [SIGHT_FINDING_HEAP_GROWTH] = { "heap_growth", sight_find_heap_growth, TIER_MEMORY, ANY_STATE },

    [SIGHT_FINDING_NATIVE_GROWTH] = { "native_growth", sight_find_native_growth, TIER_MEMORY, ANY_STATE },
    [SIGHT_FINDING_MEMORY_SPIKE] = { "memory_spike", sight_find_memory_spike, TIER_MEMORY, ANY_STATE },

    [SIGHT_FINDING_LOCK_CONTENTION] = { "lock_contention", sight_find_lock_contention, TIER_TIME,
                                        ONLY(LOCK) },
    [SIGHT_FINDING_GVL_CONTENTION] = { "gvl_contention", sight_find_gvl_contention, TIER_TIME, ONLY(GVL) },
    [SIGHT_FINDING_CONNECTION_CHURN] = { "connection_churn", NULL, TIER_TIME, ANY_STATE },
    [SIGHT_FINDING_REPEATED_QUERIES] = { "repeated_queries", sight_find_repeated_queries, TIER_TIME,
                                         ANY_STATE },
    [SIGHT_FINDING_SLOW_QUERY] = { "slow_query", sight_find_slow_query, TIER_TIME, ANY_STATE },
    [SIGHT_FINDING_REPEATED_WAITS] = { "repeated_waits", sight_find_repeated_waits, TIER_TIME,
                                       ONLY(IO) | ONLY(IDLE) },
    [SIGHT_FINDING_SLOW_CALL] = { "slow_call", NULL, TIER_TIME, ONLY(IO) | ONLY(IDLE) },
    [SIGHT_FINDING_CACHE_INVALIDATION] = { "cache_invalidation", NULL, TIER_TIME, ONLY(RUBY) },
    [SIGHT_FINDING_EXCEPTIONS] = { "exceptions", NULL, TIER_TIME, ONLY(RUBY) },
    [SIGHT_FINDING_SLOW_REGEXP] = { "slow_regexp", NULL, TIER_TIME, ONLY(RUBY) },
    [SIGHT_FINDING_QUADRATIC] = { "quadratic", NULL, TIER_TIME, ONLY(RUBY) },
    [SIGHT_FINDING_GC_PRESSURE] = { "gc_pressure", sight_find_gc_pressure, TIER_TIME, ONLY(GC) },
    [SIGHT_FINDING_HOT_SPOT] = { "hot_spot", NULL, TIER_TIME, ONLY(RUBY) | ONLY(NATIVE) },
    [SIGHT_FINDING_CPU_STARVATION] = { "cpu_starvation", NULL, TIER_TIME, ONLY(STARVED) },
    [SIGHT_FINDING_JIT] = { "jit", NULL, TIER_ADVICE, ONLY(RUBY) },
};

const char *sight_finding_kind_name(size_t kind)
{
    return kind < SIGHT_FINDING_KINDS ? rules[kind].name : NULL;
}

static int compare_findings(const void *left, const void *right)
{
    const struct sight_finding *a = left;
    const struct sight_finding *b = right;
    if (rules[a->kind].tier != rules[b->kind].tier)
        return rules[a->kind].tier < rules[b->kind].tier ? -1 : 1;
    if (a->saving_ns != b->saving_ns)
        return a->saving_ns > b->saving_ns ? -1 : 1;
    if (a->kind != b->kind)
        return a->kind < b->kind ? -1 : 1;
    if (a->bytes_per_second != b->bytes_per_second)
        return a->bytes_per_second > b->bytes_per_second ? -1 : 1;
    if (a->bytes != b->bytes)
        return a->bytes > b->bytes ? -1 : 1;
    return (a->stack > b->stack) - (a->stack < b->stack);
}

// Rules compare one state's time with the others'. So --state picks the rules, and hides no time from them.
static bool run_rules(struct sight_findings *findings, const struct sight_view *view)
{
    uint32_t states = view->options.states;
    struct sight_view wider = { 0 };
    bool whole = !states || sight_wider_view_init(&wider, view, SIGHT_WIDEN_TO_ALL_STATES);
    for (size_t i = 0; whole && i < SIGHT_COUNT(rules); i++) {
        if (rules[i].find && (!states || states & rules[i].states))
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
        free(finding->facts);
        sight_buffer_deinit(&finding->message);
        sight_buffer_deinit(&finding->evidence);
    }
    SIGHT_FREE(&findings->list);
    sight_table_deinit(&findings->statements);
}
