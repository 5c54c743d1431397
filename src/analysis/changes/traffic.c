#include "analysis/changes/traffic.h"

#include <math.h>

#include "analysis/labels.h"

static const double STANDARD_ERRORS = 4;

static void find_rows(struct sight_traffic *traffic, enum sight_side side,
                      const struct sight_catalog *catalog, struct sight_catalog *later_catalog)
{
    for (sight_id labels = 1; labels <= catalog->labels.last; labels++) {
        sight_id name = sight_endpoint_of(catalog, labels);
        if (name && catalog != later_catalog)
            name = sight_intern_string(later_catalog, sight_string(catalog, name));
        traffic->rows[side][labels] = name ? sight_table_intern(&traffic->endpoints, &name) : 0;
    }
}

// A recording does not tell the waits that were sampled from those that were all measured.
static bool may_be_sampled(const struct sight_view *view, const struct sight_slice *slice)
{
    enum sight_metric metric = view->options.metric;
    return slice->samples || slice->event->drawn ||
           (metric != SIGHT_METRIC_CPU && sight_metrics[metric].unit == SIGHT_UNIT_NANOSECONDS &&
            (slice->event->activity == SIGHT_ACTIVITY_BLOCKED ||
             slice->event->activity == SIGHT_ACTIVITY_READY));
}

// A gap that sampling cannot explain, such as a suspended fiber's time, is not the sampled methods' doing.
static void use_measured_time(struct sight_endpoint_side *sums)
{
    double gap_ns = fabs((double)sums->request_ns - (double)sums->value);
    if (sums->value && gap_ns <= STANDARD_ERRORS * sqrt(sums->sampling_variance))
        sums->fit = (double)sums->request_ns / (double)sums->value;
    sums->value = sums->request_ns;
    sums->sampling_variance = 0;
}

static void add_side(struct sight_traffic *traffic, enum sight_side side, const struct sight_view *view)
{
    const sight_id *rows = traffic->rows[side];
    for (struct sight_slice slice = { 0 }; sight_view_next_of(view, SIGHT_EVENT_SPAN, &slice);) {
        if (!rows[slice.event->labels] || !sight_is_span(view, &slice, SIGHT_SPAN_REQUEST))
            continue;
        struct sight_endpoint_side *sums = &sight_traffic_at(traffic, rows[slice.event->labels])->sides[side];
        sums->requests += slice.count;
        sums->request_ns += slice.duration_ns;
        sums->squared_request_ns +=
            (double)slice.duration_ns * (double)slice.duration_ns / SIGHT_MAX(slice.count, 1);
    }
    for (struct sight_slice slice = { 0 }; sight_view_next_value(view, view->options.metric, &slice);) {
        sight_id row = rows[slice.event->labels];
        struct sight_endpoint_side *sums = row ? &sight_traffic_at(traffic, row)->sides[side] : NULL;
        if (!sums || !sums->requests) {
            traffic->outside[side] += slice.value;
            continue;
        }
        sums->value += slice.value;
        sums->sampling_variance += may_be_sampled(view, &slice) ? sight_slice_variance(&slice) : 0;
    }
}

bool sight_traffic_init(struct sight_traffic *traffic, const struct sight_view *views[SIGHT_SIDES],
                        struct sight_catalog *later_catalog)
{
    *traffic =
        (struct sight_traffic){ .endpoints = SIGHT_TABLE(struct sight_endpoint_traffic, sizeof(sight_id)) };
    const struct sight_view_options *options = &views[SIGHT_AFTER]->options;
    traffic->measured = options->metric == SIGHT_METRIC_WALL && !options->states;
    for (enum sight_side side = 0; side < SIGHT_SIDES; side++) {
        const struct sight_catalog *catalog = &views[side]->profile->catalog;
        traffic->rows[side] = calloc((size_t)catalog->labels.last + 1, sizeof(sight_id));
        if (!traffic->rows[side])
            return false;
        find_rows(traffic, side, catalog, later_catalog);
        add_side(traffic, side, views[side]);
    }
    for (sight_id id = 1; id <= traffic->endpoints.last; id++) {
        struct sight_endpoint_side *sides = sight_traffic_at(traffic, id)->sides;
        for (enum sight_side side = 0; side < SIGHT_SIDES; side++) {
            sides[side].fit = 1;
            if (traffic->measured)
                use_measured_time(&sides[side]);
        }
        traffic->compared_requests += sides[SIGHT_BEFORE].requests ? sides[SIGHT_AFTER].requests : 0;
    }
    return !traffic->endpoints.failed && !sight_catalog_failed(later_catalog);
}

void sight_traffic_deinit(struct sight_traffic *traffic)
{
    sight_table_deinit(&traffic->endpoints);
    for (enum sight_side side = 0; side < SIGHT_SIDES; side++)
        free(traffic->rows[side]);
    *traffic = (struct sight_traffic){ 0 };
}

double sight_traffic_scale(const struct sight_traffic *traffic, enum sight_side side, sight_id labels)
{
    sight_id row = traffic->rows[side][labels];
    const struct sight_endpoint_side *sides = row ? sight_traffic_at(traffic, row)->sides : NULL;
    if (!sides || !sides[SIGHT_BEFORE].requests || !sides[SIGHT_AFTER].requests)
        return 0;
    return sides[side].fit * (double)sides[SIGHT_AFTER].requests / (double)sides[side].requests;
}

double sight_endpoint_duration_variance(const struct sight_endpoint_side *side)
{
    double requests = (double)SIGHT_MAX(side->requests, 1);
    double mean_ns = (double)side->request_ns / requests;
    return fmax(side->squared_request_ns / requests - mean_ns * mean_ns, 0) / requests;
}

// A request's cost is taken to vary as much as its duration, which is known for each.
double sight_endpoint_variance(const struct sight_endpoint_side *side)
{
    double requests = (double)SIGHT_MAX(side->requests, 1);
    double cost_per_ns = side->request_ns ? (double)side->value / (double)side->request_ns : 0;
    return side->sampling_variance / requests / requests +
           cost_per_ns * cost_per_ns * sight_endpoint_duration_variance(side);
}
