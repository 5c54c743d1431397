#include "analysis/changes/growth.h"

#include <math.h>

static const double STANDARD_ERRORS = 3;
// Of a request's earlier cost. It stands in for a new method's, whose growth would else be without limit.
static const double LEAST_EARLIER_SHARE = 0.05;

struct sight_growth sight_growth_start(const struct sight_view *view)
{
    return (struct sight_growth){ view, .methods = SIGHT_TABLE(struct sight_grown_method, sizeof(sight_id)) };
}

void sight_growth_deinit(struct sight_growth *growth)
{
    sight_table_deinit(&growth->methods);
}

double sight_slice_variance(const struct sight_slice *slice)
{
    uint32_t observations = slice->event->drawn ? 1 : slice->samples ? slice->samples : slice->count;
    return (double)slice->value * (double)slice->value / SIGHT_MAX(observations, 1);
}

sight_id sight_outer_site(const struct sight_view *view, sight_id site)
{
    const struct sight_stack_facts *outer =
        &view->code.stacks[sight_stack_at(&view->profile->catalog, site).parent];
    return outer->in_application || !view->code.stacks[site].in_application ? outer->site : 0;
}

void sight_growth_add(struct sight_growth *growth, enum sight_side side, const struct sight_slice *slice,
                      sight_id stack, double scale)
{
    const struct sight_view *view = growth->view;
    double value = (double)slice->value * scale;
    double variance = sight_slice_variance(slice) * scale * scale;
    growth->total.values[side] += value;
    growth->total.variances[side] += variance;
    growth->visits++;
    sight_id innermost = stack == view->unsampled ? 0 : view->code.stacks[stack].site;
    for (sight_id site = innermost; site; site = sight_outer_site(view, site)) {
        struct sight_grown_method *row =
            sight_table_upsert(&growth->methods, &view->code.stacks[site].site_method);
        if (!row || row->last_visit == growth->visits)
            continue;
        row->last_visit = growth->visits;
        row->costs.values[side] += value;
        row->costs.variances[side] += variance;
        if (slice->event->activity == SIGHT_ACTIVITY_BLOCKED)
            row->waiting_growth += side == SIGHT_AFTER ? value : -value;
        if (side == SIGHT_BEFORE)
            continue;
        row->own_after += site == innermost ? value : 0;
        if (value > row->largest) {
            row->largest = value;
            row->stack = site;
        }
    }
}

// The Poisson deviance. It rises with the growth and with its ratio, so a method beats its callers, which
// hold the same growth in more, and its callees, which hold a part each.
static double surprise(const struct sight_growth *growth, const struct sight_costs *costs)
{
    double floor = LEAST_EARLIER_SHARE *
                   fmax(growth->total.values[SIGHT_BEFORE], growth->total.values[SIGHT_AFTER] / 100);
    double before = costs->values[SIGHT_BEFORE] + floor;
    double after = costs->values[SIGHT_AFTER] + floor;
    return after * log(after / before) - (after - before);
}

const struct sight_grown_method *sight_growth_culprit(const struct sight_growth *growth)
{
    const struct sight_grown_method *best = NULL;
    double most = 0;
    for (sight_id id = 1; !growth->methods.failed && id <= growth->methods.last; id++) {
        const struct sight_grown_method *row = sight_table_row(&growth->methods, id);
        if (row->costs.values[SIGHT_AFTER] - row->costs.values[SIGHT_BEFORE] <=
            STANDARD_ERRORS * sqrt(row->costs.variances[SIGHT_BEFORE] + row->costs.variances[SIGHT_AFTER]))
            continue;
        // Between a method and a caller that does little else, noise must not decide.
        double score =
            surprise(growth, &row->costs) * (1 + 0.2 * row->own_after / row->costs.values[SIGHT_AFTER]);
        if (score > most) {
            most = score;
            best = row;
        }
    }
    return best;
}
