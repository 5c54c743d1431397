#include "findings/findings.h"

#include <string.h>

#include "analysis/requests/statements.h"
#include "findings/calls/connection_churn.h"
#include "findings/calls/repeated_waits.h"
#include "findings/calls/slow_call.h"
#include "findings/cpu/causes.h"
#include "findings/cpu/cpu_starvation.h"
#include "findings/cpu/gc_pressure.h"
#include "findings/cpu/jit.h"
#include "findings/deadlock.h"
#include "findings/gvl_contention.h"
#include "findings/heap_growth.h"
#include "findings/lock_contention.h"
#include "findings/memory/memory_spike.h"
#include "findings/memory/native_growth.h"
#include "findings/memory/thread_growth.h"
#include "findings/overlaps.h"
#include "findings/repeated_queries.h"
#include "findings/slow_query.h"
#include "findings/slow_require.h"
#include "findings/slowdown.h"

#define ONLY(state) (1U << SIGHT_STATE_##state)
#define ANY_STATE UINT32_MAX

// Findings are ranked within their tier. A deadlock never ends, and a slowdown is news. Growth costs no time
// yet.
enum tier {
    TIER_HANG,
    TIER_NEWS,
    TIER_TIME,
    TIER_MEMORY,
    TIER_CIRCUMSTANCE,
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
    [SIGHT_FINDING_CONNECTION_CHURN] = { "connection_churn", sight_find_connection_churn, TIER_TIME,
                                         ANY_STATE },
    [SIGHT_FINDING_REPEATED_QUERIES] = { "repeated_queries", sight_find_repeated_queries, TIER_TIME,
                                         ANY_STATE },
    [SIGHT_FINDING_SLOW_QUERY] = { "slow_query", sight_find_slow_query, TIER_TIME, ANY_STATE },
    [SIGHT_FINDING_REPEATED_WAITS] = { "repeated_waits", sight_find_repeated_waits, TIER_TIME,
                                       ONLY(IO) | ONLY(IDLE) },
    [SIGHT_FINDING_SLOW_CALL] = { "slow_call", sight_find_slow_call, TIER_TIME, ONLY(IO) | ONLY(IDLE) },
    [SIGHT_FINDING_CACHE_INVALIDATION] = { "cache_invalidation", sight_find_cache_invalidation, TIER_TIME,
                                           ONLY(RUBY) },
    [SIGHT_FINDING_EXCEPTIONS] = { "exceptions", sight_find_exceptions, TIER_TIME, ONLY(RUBY) },
    [SIGHT_FINDING_SLOW_REGEXP] = { "slow_regexp", sight_find_slow_regexp, TIER_TIME, ONLY(RUBY) },
    [SIGHT_FINDING_QUADRATIC] = { "quadratic", sight_find_quadratic, TIER_TIME, ONLY(RUBY) },
    [SIGHT_FINDING_GC_PRESSURE] = { "gc_pressure", sight_find_gc_pressure, TIER_TIME, ONLY(GC) },
    [SIGHT_FINDING_HOT_SPOT] = { "hot_spot", sight_find_hot_spot, TIER_TIME, ONLY(RUBY) | ONLY(NATIVE) },
    [SIGHT_FINDING_CPU_STARVATION] = { "cpu_starvation", sight_find_cpu_starvation, TIER_TIME,
                                       ONLY(STARVED) },
    [SIGHT_FINDING_JIT] = { "jit", sight_find_jit, TIER_ADVICE, ONLY(RUBY) },
};

const char *sight_finding_kind_name(size_t kind)
{
    return kind < SIGHT_FINDING_KINDS ? rules[kind].name : NULL;
}

static enum tier tier_of(const struct sight_finding *finding)
{
    return finding->circumstantial ? TIER_CIRCUMSTANCE : rules[finding->kind].tier;
}

static int compare_findings(const void *left, const void *right)
{
    const struct sight_finding *a = left;
    const struct sight_finding *b = right;
    if (tier_of(a) != tier_of(b))
        return tier_of(a) < tier_of(b) ? -1 : 1;
    uint64_t a_ns = SIGHT_MAX(a->saving_ns, a->standing_for_ns);
    uint64_t b_ns = SIGHT_MAX(b->saving_ns, b->standing_for_ns);
    if (a_ns != b_ns)
        return a_ns > b_ns ? -1 : 1;
    if (a->kind != b->kind)
        return a->kind < b->kind ? -1 : 1;
    if (a->bytes_per_second != b->bytes_per_second)
        return a->bytes_per_second > b->bytes_per_second ? -1 : 1;
    if (a->bytes != b->bytes)
        return a->bytes > b->bytes ? -1 : 1;
    return (a->stack > b->stack) - (a->stack < b->stack);
}

// Every program has some place that takes most of its time, and one that fills its memory collects garbage.
// So findings about memory go before the first that says no more than that.
static void raise_memory_findings(struct sight_finding *list, size_t count)
{
    size_t place = 0;
    while (place < count && list[place].kind != SIGHT_FINDING_HOT_SPOT &&
           list[place].kind != SIGHT_FINDING_GC_PRESSURE)
        place++;
    for (size_t i = place; i < count; i++) {
        struct sight_finding finding = list[i];
        if (tier_of(&finding) != TIER_MEMORY)
            continue;
        memmove(&list[place + 1], &list[place], (i - place) * sizeof *list);
        list[place++] = finding;
    }
}

static bool run_rules(struct sight_findings *findings, const struct sight_view *view, uint32_t states)
{
    bool whole = sight_tallies_init(&findings->tallies, view);
    for (size_t i = 0; whole && i < SIGHT_COUNT(rules); i++)
        whole = !rules[i].find || rules[i].find(view, findings);
    sight_tallies_deinit(&findings->tallies);
    sight_findings_drop_overlaps(findings, view);
    size_t kept = 0;
    SIGHT_EACH (finding, &findings->list) {
        if (!states || states & rules[finding->kind].states)
            findings->list.items[kept++] = *finding;
        else
            free(finding->facts);
    }
    findings->list.count = kept;
    return whole;
}

// Rules compare one state's time with the others'. So --state picks among the findings, and hides no time.
bool sight_findings_init(struct sight_findings *findings, const struct sight_view *view,
                         struct sight_error *err)
{
    *findings = (struct sight_findings){ .statements = SIGHT_SET(struct sight_statement_key) };
    uint32_t states = view->options.states;
    struct sight_view wider = { 0 };
    bool whole = (!states || sight_wider_view_init(&wider, view, SIGHT_WIDEN_TO_ALL_STATES)) &&
                 run_rules(findings, states ? &wider : view, states);
    sight_wider_view_deinit(&wider);
    if (findings->list.count)
        qsort(findings->list.items, findings->list.count, sizeof *findings->list.items, compare_findings);
    raise_memory_findings(findings->list.items, findings->list.count);
    return whole || sight_fail_memory(err);
}

void sight_findings_deinit(struct sight_findings *findings)
{
    SIGHT_EACH (finding, &findings->list)
        free(finding->facts);
    SIGHT_FREE(&findings->list);
    sight_table_deinit(&findings->statements);
}
