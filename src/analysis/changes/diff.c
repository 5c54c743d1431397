#include "analysis/changes/diff.h"

#include <math.h>
#include <string.h>

#include "analysis/methods.h"
#include "analysis/naming/blocks.h"
#include "profile/copy.h"

// Many methods are compared at once, so two standard errors would let several through by chance.
static const double STANDARD_ERRORS = 3;
static const double LEAST_SHARE_OF_ITSELF = 0.05, LEAST_SHARE_OF_TOTAL = 0.005;

enum {
    LEAST_REQUESTS = 5, // on each side, to tell how much an endpoint's differ
    MOST_CULPRITS = 10,
};

struct comparison {
    struct sight_diff *diff;
    const struct sight_view *views[SIGHT_SIDES];
    struct sight_copy earlier; // into the later catalog
    // By stack. Sums of methods take only integers, so a variance is held in units of its side's own.
    struct sight_totals variances[SIGHT_SIDES];
    double variance_units[SIGHT_SIDES];
    double sample_values[SIGHT_SIDES]; // the mean
    double requests;                   // that totals are divided by
    struct sight_table places;         // of methods
};

double sight_change_percent(const struct sight_change *change)
{
    if (change->before <= 0)
        return change->after > 0 ? INFINITY : 0;
    return (change->after - change->before) * 100 / change->before;
}

double sight_change_size(const struct sight_change *change)
{
    return fabs(change->after - change->before);
}

static void judge(struct sight_change *change, double variance, double least_size)
{
    double size = sight_change_size(change);
    change->noise = STANDARD_ERRORS * sqrt(variance);
    change->significant =
        size > change->noise && size >= LEAST_SHARE_OF_ITSELF * change->before && size >= least_size;
}

static sight_id later_stack(struct comparison *comparison, enum sight_side side, sight_id stack)
{
    return side == SIGHT_BEFORE ? sight_copy_stack(&comparison->earlier, stack) : stack;
}

static double scale_of(const struct sight_diff *diff, enum sight_side side, const struct sight_slice *slice)
{
    return diff->per_request ? sight_traffic_scale(&diff->traffic, side, slice->event->labels) : 1;
}

// Waits are measured, so the same work has no noise in them. Which waits a request meets is chance.
static bool is_estimate(const struct sight_diff *diff, const struct sight_slice *slice)
{
    return slice->event->samples || slice->event->drawn || diff->per_request;
}

static bool add_up(struct comparison *comparison, enum sight_side side, struct sight_totals *totals,
                   struct sight_error *err)
{
    const struct sight_diff *diff = comparison->diff;
    const struct sight_view *view = comparison->views[side];
    struct sight_totals *variances = &comparison->variances[side];
    size_t stacks = (size_t)diff->after.profile->catalog.stacks.last + 1;
    if (!sight_totals_init_empty(totals, stacks, err) || !sight_totals_init_empty(variances, stacks, err))
        return false;
    double variance = 0;
    double sampled = 0;
    for (struct sight_slice slice = { 0 }; sight_view_next_value(view, view->options.metric, &slice);) {
        double scale = scale_of(diff, side, &slice);
        if (scale <= 0)
            continue;
        variance += is_estimate(diff, &slice) ? sight_slice_variance(&slice) * scale * scale : 0;
        if (diff->per_request)
            slice.value = (uint64_t)fmin((double)slice.value * scale + 0.5, 0x1p62);
        sampled += slice.event->samples ? (double)slice.value : 0;
        sight_totals_add(totals, later_stack(comparison, side, slice.stack), &slice);
    }
    comparison->sample_values[side] = totals->sample_sum ? sampled / (double)totals->sample_sum : 0;
    comparison->variance_units[side] = variance / 0x1p62;
    for (struct sight_slice slice = { 0 };
         variance > 0 && sight_view_next_value(view, view->options.metric, &slice);) {
        double scale = is_estimate(diff, &slice) ? scale_of(diff, side, &slice) : 0;
        slice.value =
            (uint64_t)(sight_slice_variance(&slice) * scale * scale / comparison->variance_units[side]);
        sight_totals_add(variances, later_stack(comparison, side, slice.stack), &slice);
    }
    return true;
}

// NULL when out of memory.
static struct sight_method_change *change_of(struct comparison *comparison, const struct sight_method *method)
{
    struct sight_diff *diff = comparison->diff;
    const struct sight_view *view = &diff->after;
    sight_id file = sight_function_at(&view->profile->catalog, method->function).file;
    sight_id key[] = { method->name, view->options.lines ? file : 0, view->options.lines ? method->line : 0 };
    sight_id place = sight_table_intern(&comparison->places, key);
    if (!place || (place > diff->methods.count &&
                   !SIGHT_PUSH(&diff->methods, (struct sight_method_change){ .name = method->name,
                                                                             .function = method->function })))
        return NULL;
    return &diff->methods.items[place - 1];
}

static bool add_methods(struct comparison *comparison, enum sight_side side,
                        const struct sight_totals *totals, struct sight_error *err)
{
    const struct sight_view *view = &comparison->diff->after;
    struct sight_outline outline;
    struct sight_methods methods = { 0 };
    bool whole = sight_outline_init_from(&outline, view, totals, err) &&
                 sight_methods_init(&methods, view, &outline, true, err);
    sight_outline_deinit(&outline);
    for (size_t i = 0; whole && i < methods.count; i++) {
        const struct sight_method *method = &methods.items[i];
        struct sight_method_change *change = change_of(comparison, method);
        if (!change) {
            whole = sight_fail_memory(err);
            break;
        }
        double value = (double)sight_method_value(view, method, NULL) / comparison->requests;
        if (totals == &comparison->variances[side]) {
            change->variances[side] = value * comparison->variance_units[side] / comparison->requests;
            continue;
        }
        change->function = method->function;
        change->line = method->line;
        change->application = sight_method_is_application(view, method);
        *(side == SIGHT_BEFORE ? &change->value.before : &change->value.after) = value;
        *(side == SIGHT_BEFORE ? &change->before_total : &change->after_total) =
            (double)method->total / comparison->requests;
    }
    sight_methods_deinit(&methods);
    return whole;
}

static int compare_methods(const void *left, const void *right)
{
    const struct sight_method_change *a = left;
    const struct sight_method_change *b = right;
    if (a->value.significant != b->value.significant)
        return b->value.significant - a->value.significant;
    if (a->value.significant && a->application != b->application)
        return b->application - a->application;
    if (sight_change_size(&a->value) != sight_change_size(&b->value))
        return sight_change_size(&a->value) > sight_change_size(&b->value) ? -1 : 1;
    return (a->function > b->function) - (a->function < b->function);
}

// A value that was never seen may be about one sample's worth.
static double unseen_variance(const struct comparison *comparison, enum sight_side side, double value)
{
    return value > 0 ? 0 : pow(comparison->sample_values[side] / comparison->requests, 2);
}

// One request's, at the later mix of endpoints.
static struct sight_change measured_total(const struct comparison *comparison)
{
    struct sight_change total = { 0 };
    SIGHT_EACH (endpoint, &comparison->diff->endpoints) {
        double share = endpoint->requests[SIGHT_BEFORE]
                           ? (double)endpoint->requests[SIGHT_AFTER] / comparison->requests
                           : 0;
        total.before += share * endpoint->cost.before;
        total.after += share * endpoint->cost.after;
    }
    return total;
}

static void judge_total(const struct comparison *comparison)
{
    struct sight_diff *diff = comparison->diff;
    diff->total = (struct sight_change){ .before = (double)diff->before_totals.sum / comparison->requests,
                                         .after = (double)diff->after_totals.sum / comparison->requests };
    if (diff->per_request && diff->traffic.measured)
        diff->total = measured_total(comparison);
    // Totals of time are read from clocks, whatever the samples that divide them. Those of memory are
    // estimates, and so is the requests' share of any.
    double variance = 0;
    if (diff->per_request) {
        SIGHT_EACH (endpoint, &diff->endpoints)
            variance += pow(endpoint->cost.noise / STANDARD_ERRORS * (double)endpoint->requests[SIGHT_AFTER] /
                                comparison->requests,
                            2);
    } else if (diff->after.options.metric >= SIGHT_METRIC_ALLOC_OBJECTS) {
        for (enum sight_side side = 0; side < SIGHT_SIDES; side++)
            variance += (double)comparison->variances[side].sum * comparison->variance_units[side];
    }
    judge(&diff->total, variance, 0);
}

static bool judge_methods(struct comparison *comparison, struct sight_error *err)
{
    struct sight_diff *diff = comparison->diff;
    bool whole = add_methods(comparison, SIGHT_BEFORE, &diff->before_totals, err) &&
                 add_methods(comparison, SIGHT_AFTER, &diff->after_totals, err) &&
                 add_methods(comparison, SIGHT_BEFORE, &comparison->variances[SIGHT_BEFORE], err) &&
                 add_methods(comparison, SIGHT_AFTER, &comparison->variances[SIGHT_AFTER], err);
    judge_total(comparison);
    SIGHT_EACH (method, &diff->methods) {
        judge(&method->value,
              method->variances[SIGHT_BEFORE] +
                  unseen_variance(comparison, SIGHT_BEFORE, method->value.before) +
                  method->variances[SIGHT_AFTER] +
                  unseen_variance(comparison, SIGHT_AFTER, method->value.after),
              LEAST_SHARE_OF_TOTAL * fmax(diff->total.before, diff->total.after));
    }
    if (diff->methods.count)
        qsort(diff->methods.items, diff->methods.count, sizeof *diff->methods.items, compare_methods);
    return whole;
}

static double mean(uint64_t sum, uint64_t requests)
{
    return requests ? (double)sum / (double)requests : 0;
}

static struct sight_endpoint_change judge_endpoint(const struct sight_endpoint_traffic *traffic)
{
    const struct sight_endpoint_side *before = &traffic->sides[SIGHT_BEFORE];
    const struct sight_endpoint_side *after = &traffic->sides[SIGHT_AFTER];
    struct sight_endpoint_change change = {
        .name = traffic->name,
        .requests = { before->requests, after->requests },
        .cost = { .before = mean(before->value, before->requests),
                  .after = mean(after->value, after->requests) },
        .duration_ns = { .before = mean(before->request_ns, before->requests),
                         .after = mean(after->request_ns, after->requests) },
    };
    if (!before->requests || !after->requests)
        return change;
    double least_size = SIGHT_MIN(before->requests, after->requests) < LEAST_REQUESTS ? INFINITY : 0;
    judge(&change.cost, sight_endpoint_variance(before) + sight_endpoint_variance(after), least_size);
    judge(&change.duration_ns,
          sight_endpoint_duration_variance(before) + sight_endpoint_duration_variance(after), least_size);
    return change;
}

static int compare_endpoints(const void *left, const void *right)
{
    const struct sight_endpoint_change *a = left;
    const struct sight_endpoint_change *b = right;
    double a_size = sight_change_size(&a->cost) * (double)a->requests[a->requests[SIGHT_AFTER] != 0];
    double b_size = sight_change_size(&b->cost) * (double)b->requests[b->requests[SIGHT_AFTER] != 0];
    if (a->cost.significant != b->cost.significant)
        return b->cost.significant - a->cost.significant;
    if (a_size != b_size)
        return a_size > b_size ? -1 : 1;
    return (a->name > b->name) - (a->name < b->name);
}

static bool find_culprit(struct comparison *comparison, struct sight_endpoint_change *endpoint)
{
    const struct sight_traffic *traffic = &comparison->diff->traffic;
    sight_id row = sight_table_find(&traffic->endpoints, &endpoint->name);
    struct sight_growth growth = sight_growth_start(&comparison->diff->after);
    for (enum sight_side side = 0; side < SIGHT_SIDES; side++) {
        const struct sight_view *view = comparison->views[side];
        for (struct sight_slice slice = { 0 }; sight_view_next_value(view, view->options.metric, &slice);) {
            if (traffic->rows[side][slice.event->labels] == row)
                sight_growth_add(&growth, side, &slice, later_stack(comparison, side, slice.stack),
                                 sight_traffic_at(traffic, row)->sides[side].fit /
                                     (double)endpoint->requests[side]);
        }
    }
    const struct sight_grown_method *culprit = sight_growth_culprit(&growth);
    // When all code slows alike, the method that holds the growth is merely the one that holds all code.
    bool holds_all = culprit && culprit->costs.values[SIGHT_BEFORE] > endpoint->cost.before * 2 / 3 &&
                     culprit->own_after < culprit->costs.values[SIGHT_AFTER] / 2;
    endpoint->culprit = culprit && !holds_all ? culprit->stack : 0;
    bool whole = !growth.methods.failed;
    sight_growth_deinit(&growth);
    return whole;
}

static bool judge_endpoints(struct comparison *comparison)
{
    struct sight_diff *diff = comparison->diff;
    for (sight_id id = 1; id <= diff->traffic.endpoints.last; id++) {
        struct sight_endpoint_change change = judge_endpoint(sight_traffic_at(&diff->traffic, id));
        if ((change.requests[SIGHT_BEFORE] || change.requests[SIGHT_AFTER]) &&
            !SIGHT_PUSH(&diff->endpoints, change))
            return false;
    }
    if (diff->endpoints.count)
        qsort(diff->endpoints.items, diff->endpoints.count, sizeof *diff->endpoints.items, compare_endpoints);
    size_t searches = 0;
    SIGHT_EACH (endpoint, &diff->endpoints) {
        if (endpoint->cost.significant && endpoint->cost.after > endpoint->cost.before &&
            searches++ < MOST_CULPRITS && !find_culprit(comparison, endpoint))
            return false;
    }
    return true;
}

// The live heap is a level, which requests do not add up to.
static bool compare_requests(struct comparison *comparison, struct sight_catalog *later_catalog)
{
    struct sight_diff *diff = comparison->diff;
    if (sight_metrics[diff->after.options.metric].kind == SIGHT_EVENT_HEAP)
        return true;
    if (!sight_traffic_init(&diff->traffic, comparison->views, later_catalog))
        return false;
    diff->per_request = diff->traffic.compared_requests != 0;
    comparison->requests = (double)SIGHT_MAX(diff->traffic.compared_requests, 1);
    return !diff->per_request || judge_endpoints(comparison);
}

// A view's catalog must gain no stack, so the earlier ones go in before the later view is made.
static bool copy_earlier_stacks(struct comparison *comparison, struct sight_catalog *later_catalog)
{
    const struct sight_catalog *catalog = &comparison->diff->before.profile->catalog;
    if (!sight_copy_init(&comparison->earlier, catalog, later_catalog))
        return false;
    for (sight_id id = 1; id <= catalog->functions.last; id++) {
        struct sight_function copy =
            sight_function_at(later_catalog, sight_copy_function(&comparison->earlier, id));
        copy.earlier = sight_is_loose_block(later_catalog, copy);
        comparison->earlier.functions[id] = sight_intern_function(later_catalog, copy);
    }
    for (sight_id id = 1; id <= catalog->stacks.last; id++)
        sight_copy_stack(&comparison->earlier, id);
    return !sight_catalog_failed(later_catalog);
}

static bool view_later(struct comparison *comparison, struct sight_diff_side later, struct sight_error *err)
{
    struct sight_diff *diff = comparison->diff;
    later.options.code.earlier =
        &(struct sight_earlier_code){ diff->before.profile, comparison->earlier.functions };
    bool made = sight_view_init(&diff->after, later.profile, &later.options, err);
    diff->after.options.code.earlier = NULL;
    return made;
}

// What a dump lacks would pass for a change.
static bool check_whole(const struct sight_view *view, struct sight_error *err)
{
    const struct sight_profile *profile = view->profile;
    for (sight_id id = 1; view->kind_counts[SIGHT_EVENT_HOLDER] && id <= profile->notes.last; id++) {
        const char *note =
            sight_string(&profile->catalog, *(const sight_id *)sight_table_row(&profile->notes, id));
        if (strstr(note, SIGHT_NOTE_CUT_DUMP))
            return sight_fail(err, SIGHT_INVALID, "%s", note) ||
                   sight_advise(err, "`rbsight report` shows what it has.");
    }
    return true;
}

static bool check_units(const struct sight_diff *diff, struct sight_error *err)
{
    if (diff->before.options.metric == diff->after.options.metric)
        return check_whole(&diff->before, err) && check_whole(&diff->after, err);
    if (sight_view_is_of_dumps(&diff->before) || sight_view_is_of_dumps(&diff->after))
        return sight_fail(err, SIGHT_INVALID, "only one side is a heap dump") ||
               sight_advise(
                   err, "Compare two dumps, or two recordings of `run --heap` with --metric retained-bytes.");
    sight_fail(err, SIGHT_INVALID, "one side has times, and the other counts of no known unit");
    return sight_advise(err,
                        "If collapsed stacks hold times, begin the file with a line such as `# unit: us`.");
}

bool sight_diff_init(struct sight_diff *diff, const struct sight_diff_side sides[SIGHT_SIDES], bool by_totals,
                     struct sight_error *err)
{
    *diff = (struct sight_diff){ 0 };
    struct sight_profile *later = sides[SIGHT_AFTER].profile;
    struct comparison comparison = {
        diff, { &diff->before, &diff->after }, .requests = 1, .places = SIGHT_SET(sight_id[3])
    };
    bool whole =
        sight_view_init(&diff->before, sides[SIGHT_BEFORE].profile, &sides[SIGHT_BEFORE].options, err) &&
        (copy_earlier_stacks(&comparison, &later->catalog) || sight_fail_memory(err)) &&
        view_later(&comparison, sides[SIGHT_AFTER], err) && check_units(diff, err) &&
        (by_totals || compare_requests(&comparison, &later->catalog) || sight_fail_memory(err)) &&
        add_up(&comparison, SIGHT_BEFORE, &diff->before_totals, err) &&
        add_up(&comparison, SIGHT_AFTER, &diff->after_totals, err) && judge_methods(&comparison, err);
    sight_copy_deinit(&comparison.earlier);
    sight_table_deinit(&comparison.places);
    for (enum sight_side side = 0; side < SIGHT_SIDES; side++)
        sight_totals_deinit(&comparison.variances[side]);
    return whole;
}

void sight_diff_deinit(struct sight_diff *diff)
{
    sight_view_deinit(&diff->before);
    sight_view_deinit(&diff->after);
    sight_traffic_deinit(&diff->traffic);
    sight_totals_deinit(&diff->before_totals);
    sight_totals_deinit(&diff->after_totals);
    SIGHT_FREE(&diff->endpoints);
    SIGHT_FREE(&diff->methods);
}
