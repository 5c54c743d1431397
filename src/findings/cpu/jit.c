#include "findings/cpu/jit.h"

#include <string.h>

#include "base/clock.h"
#include "profile/rss.h"

static const uint64_t LEAST_CPU_NS = 10 * SIGHT_SECOND;
static const double LEAST_RUN_SHARE = 0.5, LEAST_INTERPRETED_SHARE = 0.3;
// Of the time in Ruby's own frames.
static const double LEAST_COMPILED_SHARE = 0.005, MOST_COMPILED_SHARE_WHEN_FULL = 0.4;
// What YJIT typically takes off that time.
static const double SAVED_SHARE = 1.0 / 3;

// Only a signal's sample tells whether its frame was compiled.
static bool can_tell(const struct sight_view *view)
{
    for (sight_id id = 1; id <= view->profile->processes.last; id++) {
        if (sight_view_has_process(view, id) &&
            (!*sight_process_property(view->profile, id, SIGHT_PROPERTY_JIT) ||
             strcmp(sight_process_property(view->profile, id, SIGHT_PROPERTY_ENGINE), "signals") != 0))
            return false;
    }
    return true;
}

// The JIT's largest size, if it has hardly grown in the window's second half; else 0.
static uint64_t settled_bytes(const struct sight_view *view)
{
    uint64_t most[2] = { 0 };
    for (struct sight_slice slice = { 0 }; sight_view_next_of(view, SIGHT_EVENT_COUNTER, &slice);) {
        bool late = slice.time_ns >= view->from_ns / 2 + view->to_ns / 2;
        if (strcmp(sight_string(&view->profile->catalog, slice.event->name),
                   sight_rss_counter_name(SIGHT_RSS_JIT)) == 0)
            most[late] = SIGHT_MAX(most[late], slice.weight);
    }
    return most[1] <= most[0] + most[0] / 100 ? most[1] : 0;
}

bool sight_find_jit(const struct sight_view *view, struct sight_findings *findings)
{
    const struct sight_tallies *tallies = &findings->tallies;
    const struct sight_catalog *catalog = &view->profile->catalog;
    if (tallies->cpu_ns < LEAST_CPU_NS ||
        (double)tallies->cpu_ns < LEAST_RUN_SHARE * (double)tallies->lasting_ns || !can_tell(view))
        return true;
    struct sight_jit facts = { .cpu_ns = tallies->cpu_ns };
    uint64_t compiled_ns = 0;
    SIGHT_EACH_ROW (const struct sight_cpu_tally, tally, &tallies->cpu) {
        struct sight_function function =
            sight_function_at(catalog, sight_leaf_function(catalog, tally->stack));
        if (function.kind != SIGHT_FRAME_RUBY || tallies->stacks[tally->stack].loading)
            continue;
        uint64_t known_ns = tally->gc_ns;
        for (size_t i = 0; i < SIGHT_ROUTINES; i++)
            known_ns += tally->routine_ns[i];
        facts.interpreted_ns += SIGHT_EXCESS(tally->ns, known_ns);
        compiled_ns += tally->routine_ns[SIGHT_IN_COMPILED];
    }
    double compiled_share = (double)compiled_ns / (double)(compiled_ns + facts.interpreted_ns + 1);
    bool on = compiled_share >= LEAST_COMPILED_SHARE;
    facts.full_bytes = on && compiled_share <= MOST_COMPILED_SHARE_WHEN_FULL ? settled_bytes(view) : 0;
    if ((on && !facts.full_bytes) ||
        (double)facts.interpreted_ns < LEAST_INTERPRETED_SHARE * (double)facts.cpu_ns)
        return true;
    struct sight_finding finding = { .kind = SIGHT_FINDING_JIT,
                                     .saving_ns = (uint64_t)(SAVED_SHARE * (double)facts.interpreted_ns),
                                     .metric = SIGHT_METRIC_CPU };
    return sight_findings_add(findings, view, finding, &facts, sizeof facts);
}
