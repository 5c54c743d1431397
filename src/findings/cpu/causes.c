#include "findings/cpu/causes.h"

#include "base/clock.h"
#include "findings/blame.h"

static const uint64_t LEAST_CPU_NS = 300 * SIGHT_MS;
// A run that is long, but got few samples because the machine was crowded, is still judged.
static const uint64_t LEAST_STARVED_CPU_NS = 100 * SIGHT_MS, LEAST_STARVED_WINDOW_NS = SIGHT_SECOND;
static const uint64_t LEAST_NS = 20 * SIGHT_MS, LEAST_ENDPOINT_NS = 100 * SIGHT_MS;

// The sums of all endpoints are under endpoint 0.
struct place {
    sight_id endpoint, method, script;
    sight_id stack, culprit, thread;
    uint64_t ns, largest_ns;
    bool reported;
};

// A script has no methods to tell apart, so there a block stands for one.
static struct place key_of(const struct sight_view *view, sight_id endpoint, sight_id culprit)
{
    sight_id function = sight_leaf_function(&view->profile->catalog, view->code.stacks[culprit].site);
    return (struct place){ .endpoint = endpoint,
                           .method = sight_site_method(view, culprit),
                           .script = view->code.functions[function].script ? function : 0 };
}

static void add(struct sight_table *places, struct place key, const struct sight_cpu_tally *tally,
                struct sight_claim claim)
{
    struct place *place = sight_table_upsert(places, &key);
    if (!place)
        return;
    place->ns += claim.ns;
    if (claim.ns > place->largest_ns) {
        place->largest_ns = claim.ns;
        place->stack = tally->stack;
        place->culprit = claim.culprit;
        place->thread = tally->thread;
    }
}

static void gather(const struct sight_cpu_rule *rule, const struct sight_tallies *tallies,
                   struct sight_table *places)
{
    const struct sight_view *view = tallies->view;
    SIGHT_EACH_ROW (const struct sight_cpu_tally, tally, &tallies->cpu) {
        struct sight_claim claim = rule->claim(tallies, tally, rule->context);
        if (!claim.ns || !view->code.stacks[tally->stack].in_application ||
            tallies->stacks[tally->stack].loading)
            continue;
        claim.culprit = claim.culprit ? claim.culprit : tally->stack;
        add(places, key_of(view, 0, claim.culprit), tally, claim);
        if (tally->endpoint)
            add(places, key_of(view, tally->endpoint, claim.culprit), tally, claim);
    }
}

static bool stands_out(const struct sight_cpu_rule *rule, const struct sight_tallies *tallies,
                       const struct place *place, uint64_t whole_ns)
{
    if ((double)place->ns < rule->least_share * (double)whole_ns)
        return false;
    if (place->endpoint)
        return place->ns >= LEAST_ENDPOINT_NS && whole_ns >= LEAST_CPU_NS;
    bool lasts = tallies->view->to_ns - tallies->view->from_ns >= LEAST_STARVED_WINDOW_NS;
    return place->ns >= LEAST_NS && whole_ns >= (lasts ? LEAST_STARVED_CPU_NS : LEAST_CPU_NS) &&
           (double)place->ns >= rule->least_run_share * (double)tallies->lasting_ns;
}

static bool report(const struct sight_cpu_rule *rule, const struct sight_table *places,
                   const struct place *place, struct sight_findings *findings)
{
    const struct sight_tallies *tallies = &findings->tallies;
    struct place key = key_of(tallies->view, 0, place->culprit);
    struct place *all = sight_table_row(places, sight_table_find(places, &key));
    struct sight_cpu_cause cause = {
        .endpoint = place->endpoint,
        .part_ns = place->ns,
        .whole_ns = place->endpoint
                        ? SIGHT_MAX(place->ns, sight_endpoint_tally_of(tallies, place->endpoint).own_ns)
                        : tallies->cpu_ns,
        .stack = place->stack,
        .loop = tallies->loops[place->stack],
    };
    struct sight_finding finding = { .kind = rule->kind,
                                     .saving_ns = all->ns,
                                     .metric = SIGHT_METRIC_CPU,
                                     .thread = place->thread,
                                     .stack = place->culprit,
                                     .explained = place->stack };
    if (all->reported || !stands_out(rule, tallies, place, cause.whole_ns) ||
        (rule->confirm && !rule->confirm(tallies, &finding, &cause, rule->context)))
        return true;
    all->reported = true;
    return sight_findings_add(findings, tallies->view, finding, &cause, sizeof cause);
}

bool sight_find_cpu_causes(const struct sight_cpu_rule *rule, struct sight_findings *findings)
{
    struct sight_table places = SIGHT_TABLE(struct place, offsetof(struct place, stack));
    gather(rule, &findings->tallies, &places);
    bool whole = !places.failed;
    // A method's row for all endpoints comes before its others.
    for (sight_id id = 1; whole && id <= places.last; id++)
        whole = report(rule, &places, sight_table_row(&places, id), findings);
    sight_table_deinit(&places);
    return whole;
}
