// More traffic makes all code slower, so the method must have slowed far more than the other code did then.
#include "findings/slowdown.h"

#include <math.h>

#include "analysis/changes/growth.h"
#include "analysis/changes/pulses.h"
#include "profile/step.h"

enum {
    MOST_STEPS = 12 // that are looked into
};

// The time and the method are each the best of hundreds. The noise of waits is overstated, since most
// requests of an endpoint have the same ones.
static const double STANDARD_ERRORS = 4, STANDARD_ERRORS_OF_WAITS = 3;
static const double LEAST_RATIO = 1.5; // of the method's cost to what the other code's slowing would make it
static const double LEAST_RATIO_ALONE = 2.5; // where too little other code ran to tell that
static const double LEAST_OTHER_NS = 50e6;
static const double LEAST_SHARE = 0.2; // of the request's earlier cost
static const double LEAST_RISE_NS = 0.5e6;

struct endpoint {
    sight_id name;
    double requests[SIGHT_SIDES];
    double other_ns[2][SIGHT_SIDES]; // outside the culprit: on the CPU, and blocked
};

struct inquiry {
    const struct sight_view *view;
    const struct sight_cost_step *step;
    const sight_id *names; // of endpoints, by label set
    struct sight_table endpoints;
    struct sight_growth growth;
};

// SIGHT_SIDES for neither. A long step that holds the change counts as after it, which dilutes the change.
static enum sight_side side_of(const struct inquiry *inquiry, const struct sight_slice *slice)
{
    const struct sight_cost_step *step = inquiry->step;
    uint64_t start_ns = inquiry->view->profile->start_epoch_ns;
    unsigned summed = slice->event->step;
    uint64_t from_ns =
        sight_step_start_ns(summed, start_ns + slice->time_ns + (summed ? 0 : slice->duration_ns / 2));
    uint64_t to_ns = from_ns + SIGHT_MAX(sight_step_ns(summed), 1);
    if (to_ns <= start_ns + step->before_ns || from_ns >= start_ns + step->until_ns)
        return SIGHT_SIDES;
    return to_ns <= start_ns + step->at_ns ? SIGHT_BEFORE : SIGHT_AFTER;
}

static void count_requests(struct inquiry *inquiry)
{
    for (struct sight_slice slice = { 0 }; sight_view_next_of(inquiry->view, SIGHT_EVENT_SPAN, &slice);) {
        enum sight_side side = side_of(inquiry, &slice);
        struct endpoint *endpoint =
            side != SIGHT_SIDES && sight_is_span(inquiry->view, &slice, SIGHT_SPAN_REQUEST)
                ? sight_table_upsert(&inquiry->endpoints, &inquiry->names[slice.event->labels])
                : NULL;
        if (endpoint)
            endpoint->requests[side] += slice.count;
    }
}

// NULL unless it has requests on both sides.
static struct endpoint *endpoint_named(const struct inquiry *inquiry, sight_id name)
{
    sight_id id = name ? sight_table_find(&inquiry->endpoints, &name) : 0;
    struct endpoint *endpoint = id ? sight_table_row(&inquiry->endpoints, id) : NULL;
    return endpoint && endpoint->requests[SIGHT_BEFORE] > 0 && endpoint->requests[SIGHT_AFTER] > 0 ? endpoint
                                                                                                   : NULL;
}

static bool next_cost(const struct inquiry *inquiry, struct sight_slice *slice, enum sight_side *side)
{
    while (sight_view_next_of(inquiry->view, SIGHT_EVENT_TIME, slice)) {
        slice->value = sight_request_cost_ns(slice->state, slice->weight, slice->duration_ns);
        *side = slice->value ? side_of(inquiry, slice) : SIGHT_SIDES;
        if (*side != SIGHT_SIDES)
            return true;
    }
    return false;
}

static bool is_under(const struct sight_view *view, sight_id stack, sight_id method)
{
    sight_id site = view->code.stacks[stack].site;
    while (site && view->code.stacks[site].site_method != method)
        site = sight_outer_site(view, site);
    return site != 0;
}

// By what factor the same requests' other code slowed, of the culprit's kind. 0 when too little of it ran.
static double slowing_of_others(struct inquiry *inquiry, sight_id method, bool blocked)
{
    enum sight_side side;
    for (struct sight_slice slice = { 0 }; next_cost(inquiry, &slice, &side);) {
        struct endpoint *endpoint = endpoint_named(inquiry, inquiry->names[slice.event->labels]);
        if (endpoint && !is_under(inquiry->view, slice.stack, method))
            endpoint->other_ns[slice.event->activity == SIGHT_ACTIVITY_BLOCKED][side] += (double)slice.value;
    }
    double sums[2][SIGHT_SIDES] = { 0 };
    for (sight_id id = 1; id <= inquiry->endpoints.last; id++) {
        const struct endpoint *endpoint = sight_table_row(&inquiry->endpoints, id);
        double requests = fmin(endpoint->requests[SIGHT_BEFORE], endpoint->requests[SIGHT_AFTER]);
        for (size_t i = 0; requests > 0 && i < (size_t)2 * SIGHT_SIDES; i++)
            sums[i / 2][i % 2] += endpoint->other_ns[i / 2][i % 2] * requests / endpoint->requests[i % 2];
    }
    const double *alike = sums[sums[blocked][SIGHT_BEFORE] >= LEAST_OTHER_NS ? blocked : !blocked];
    return alike[SIGHT_BEFORE] >= LEAST_OTHER_NS ? fmax(alike[SIGHT_AFTER] / alike[SIGHT_BEFORE], 1) : 0;
}

// Were there no change, the earlier requests would vary as the later do, though few may have missed the
// method.
static double noise_ns(const struct endpoint *endpoint, const struct sight_costs *costs, bool blocked)
{
    const double *requests = endpoint->requests;
    double alike = costs->variances[SIGHT_AFTER] * requests[SIGHT_AFTER] / requests[SIGHT_BEFORE];
    return (blocked ? STANDARD_ERRORS_OF_WAITS : STANDARD_ERRORS) *
           sqrt(costs->variances[SIGHT_AFTER] + fmax(costs->variances[SIGHT_BEFORE], alike));
}

static bool stands_out(struct inquiry *inquiry, const struct endpoint *endpoint,
                       const struct sight_grown_method *culprit, double dilution)
{
    double before_ns = culprit->costs.values[SIGHT_BEFORE];
    double rise_ns = culprit->costs.values[SIGHT_AFTER] - before_ns;
    double least_ns = fmax(LEAST_SHARE * inquiry->step->cost_before_ns, LEAST_RISE_NS);
    if (rise_ns * dilution <
        fmax(least_ns, (inquiry->step->cost_after_ns - inquiry->step->cost_before_ns) / 3))
        return false;
    bool blocked = culprit->waiting_growth > rise_ns / 2;
    double slowing = slowing_of_others(inquiry, culprit->method, blocked);
    double expected_rise_ns = before_ns * fmax(slowing - 1, 0);
    double excess_ns = rise_ns - expected_rise_ns;
    double least_ratio = slowing > 0 ? LEAST_RATIO : LEAST_RATIO_ALONE;
    return excess_ns > noise_ns(endpoint, &culprit->costs, blocked) && excess_ns * dilution >= least_ns &&
           before_ns + rise_ns * dilution >= least_ratio * (before_ns + expected_rise_ns * dilution);
}

static bool report(const struct inquiry *inquiry, const struct sight_grown_method *culprit, double dilution,
                   struct sight_findings *findings)
{
    const struct sight_cost_step *step = inquiry->step;
    struct sight_slowdown facts = { .step = *step, .before_ns = culprit->costs.values[SIGHT_BEFORE] };
    facts.rise_ns = (culprit->costs.values[SIGHT_AFTER] - facts.before_ns) * dilution;
    facts.waiting = culprit->waiting_growth * dilution > facts.rise_ns / 2;
    struct sight_finding finding = {
        .kind = SIGHT_FINDING_SLOWDOWN,
        .saving_ns = (uint64_t)((step->cost_after_ns - step->cost_before_ns) * (double)step->requests_after),
        .count = step->requests_after,
        .metric = SIGHT_METRIC_WALL,
        .stack = culprit->stack,
        .culprit = sight_site_at(&inquiry->view->code, culprit->stack),
    };
    return sight_findings_add(findings, inquiry->view, finding, &facts, sizeof facts);
}

static bool inquire(struct inquiry *inquiry, struct sight_findings *findings)
{
    count_requests(inquiry);
    const struct endpoint *endpoint = endpoint_named(inquiry, inquiry->step->endpoint);
    if (!endpoint)
        return !inquiry->endpoints.failed;
    enum sight_side side;
    for (struct sight_slice slice = { 0 }; next_cost(inquiry, &slice, &side);) {
        if (inquiry->names[slice.event->labels] == endpoint->name)
            sight_growth_add(&inquiry->growth, side, &slice, slice.stack, 1 / endpoint->requests[side]);
    }
    double dilution = fmax(endpoint->requests[SIGHT_AFTER] / (double)inquiry->step->requests_after, 1);
    const struct sight_grown_method *culprit = sight_growth_culprit(&inquiry->growth);
    if (!culprit || !stands_out(inquiry, endpoint, culprit, dilution))
        return !inquiry->endpoints.failed && !inquiry->growth.methods.failed;
    return report(inquiry, culprit, dilution, findings);
}

static bool is_selected(const struct sight_view *view, const sight_id *names, sight_id endpoint)
{
    for (sight_id id = 1; id <= view->profile->catalog.labels.last; id++) {
        if (names[id] == endpoint && view->selected_labels[id])
            return true;
    }
    return false;
}

// What tells a slow method from a slow machine is the work that --label hides. Pulses know no threads or
// processes.
bool sight_find_slowdown(const struct sight_view *view, struct sight_findings *findings)
{
    if (view->options.pid || view->options.thread_glob)
        return true;
    struct sight_cost_steps steps;
    struct sight_view wider = { 0 };
    bool whole = sight_cost_steps_init(&steps, view);
    sight_id *names = steps.count ? sight_find_endpoints(&view->profile->catalog) : NULL;
    whole =
        whole && (!steps.count || (names && sight_wider_view_init(&wider, view, SIGHT_WIDEN_TO_PROCESSES)));
    for (size_t i = 0, inquiries = 0; whole && i < steps.count && inquiries < MOST_STEPS; i++) {
        if (!is_selected(view, names, steps.items[i].endpoint))
            continue;
        struct inquiry inquiry = { &wider, &steps.items[i], names,
                                   SIGHT_TABLE(struct endpoint, sizeof(sight_id)),
                                   sight_growth_start(&wider) };
        whole = inquire(&inquiry, findings);
        inquiries++;
        sight_table_deinit(&inquiry.endpoints);
        sight_growth_deinit(&inquiry.growth);
    }
    sight_wider_view_deinit(&wider);
    free(names);
    free(steps.items);
    return whole;
}
