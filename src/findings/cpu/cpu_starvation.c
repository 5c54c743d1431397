#include "findings/cpu/cpu_starvation.h"

#include "base/clock.h"

static const double LEAST_SHARE_OF_BUSY = 0.4, LEAST_SHARE_OF_WINDOW = 0.25;
static const double LEAST_QUOTA_USE = 0.7, LEAST_DEMAND_PER_CPU = 2.2;
static const uint64_t LEAST_NS = 300 * SIGHT_MS;
// Any machine is crowded for a moment, which says nothing of a short run.
static const uint64_t LEAST_CPU_BY_OTHERS_NS = 10 * SIGHT_SECOND;

static void read_limits(const struct sight_view *view, struct sight_cpu_starvation *facts)
{
    for (sight_id id = 1; id <= view->profile->processes.last; id++) {
        if (!sight_view_has_process(view, id))
            continue;
        unsigned long cpus =
            strtoul(sight_process_property(view->profile, id, SIGHT_PROPERTY_CPUS), NULL, 10);
        unsigned long quota =
            strtoul(sight_process_property(view->profile, id, SIGHT_PROPERTY_CPU_QUOTA), NULL, 10);
        facts->cpus = SIGHT_MAX(facts->cpus, (unsigned)cpus);
        facts->quota = SIGHT_MAX(facts->quota, (double)quota / 1000);
        facts->processes++;
    }
}

bool sight_find_cpu_starvation(const struct sight_view *view, struct sight_findings *findings)
{
    uint64_t starved_ns = view->times.states_ns[SIGHT_STATE_STARVED];
    uint64_t window_ns = view->to_ns - view->from_ns;
    struct sight_cpu_starvation facts = { .busy_ns = sight_times_busy_ns(&view->times) };
    // A thread that is blocked, or waits for the GVL, would gain nothing from a CPU.
    if (!window_ns || starved_ns < LEAST_NS ||
        (double)starved_ns < LEAST_SHARE_OF_WINDOW * (double)window_ns ||
        (double)starved_ns < LEAST_SHARE_OF_BUSY * (double)(starved_ns + view->times.cpu_ns))
        return true;
    read_limits(view, &facts);
    facts.used_cpus = (double)view->times.cpu_ns / (double)window_ns;
    facts.wanted_cpus = (double)(view->times.cpu_ns + starved_ns) / (double)window_ns;
    if (facts.quota > 0 && facts.used_cpus >= LEAST_QUOTA_USE * facts.quota)
        facts.shortage = SIGHT_SHORT_OF_QUOTA;
    else if (facts.cpus && facts.wanted_cpus >= LEAST_DEMAND_PER_CPU * facts.cpus)
        facts.shortage = SIGHT_SHORT_OF_CPUS;
    else if (view->times.cpu_ns >= LEAST_CPU_BY_OTHERS_NS && starved_ns >= facts.busy_ns / 3)
        facts.shortage = SIGHT_SHORT_BY_OTHERS;
    else
        return true;
    struct sight_finding finding = { .kind = SIGHT_FINDING_CPU_STARVATION,
                                     .saving_ns = starved_ns,
                                     .metric = SIGHT_METRIC_WALL,
                                     .circumstantial = facts.shortage == SIGHT_SHORT_BY_OTHERS };
    return sight_findings_add(findings, view, finding, &facts, sizeof facts);
}
