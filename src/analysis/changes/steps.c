#include "analysis/changes/steps.h"

#include <math.h>

#include "analysis/changes/pulses.h"
#include "base/sort.h"
#include "profile/step.h"

enum {
    MOST_PULSES = 1 << 19,
    MOST_TICKS = 4096, // of a window that has no pulses yet
    // A bin is as many pulses as give a cost that means something. A level is at least so many bins.
    BIN_REQUESTS = 3,
    LEVEL_BINS = 3,
    MOST_CUTS = 32,
};

static const uint64_t BIN_COST_NS = 30 * SIGHT_MS;
// These are of the logarithm of a cost. The bar is high, since thousands of places are tried.
static const double STANDARD_ERRORS = 4.5, LEAST_DEVIATION = 0.03, LEAST_RISE = 0.18;

struct bin {
    uint64_t epoch_ns;
    uint64_t requests, cost_ns;
    double sum; // of the logarithms of the costs of the bins before it
};

struct series {
    SIGHT_ARRAY(struct bin) bins; // one more than have requests: the last is where the series ends
    double deviation;             // of a bin's logarithm
    size_t cuts[MOST_CUTS + 2];   // the bins where levels begin, in order, and then the end
    size_t cut_count;
};

struct cut {
    size_t bin;
    double score;
};

static bool is_in_window(const struct sight_view *view, const struct sight_pulse *pulse)
{
    return pulse->epoch_ns + sight_step_ns(pulse->step) > view->profile->start_epoch_ns + view->from_ns &&
           pulse->epoch_ns < view->profile->start_epoch_ns + view->to_ns;
}

// One step for all, up to a minute: shorter ones vary more, and would seem to have steps of their own.
static unsigned choose_step(const struct sight_view *view)
{
    unsigned step = SIGHT_STEP_SECOND;
    while ((view->to_ns - view->from_ns) / sight_step_ns(step) > MOST_TICKS)
        step++;
    for (sight_id id = 1; id <= view->profile->pulses.last; id++) {
        const struct sight_pulse *pulse = sight_table_row(&view->profile->pulses, id);
        step = is_in_window(view, pulse) ? SIGHT_MAX(step, pulse->step) : step;
    }
    return SIGHT_MIN(step, (unsigned)SIGHT_STEP_MINUTE);
}

bool sight_view_pulses(const struct sight_view *view, struct sight_table *pulses)
{
    const struct sight_profile *profile = view->profile;
    sight_id *endpoints = sight_find_endpoints(&profile->catalog);
    struct sight_pulse_counter counter = { &view->code, endpoints, pulses, choose_step(view),
                                           profile->start_epoch_ns };
    for (sight_id id = 1; id <= profile->pulses.last; id++) {
        const struct sight_pulse *pulse = sight_table_row(&profile->pulses, id);
        if (is_in_window(view, pulse))
            sight_pulses_add(pulses, sight_pulse_in_step(*pulse, counter.step));
    }
    SIGHT_EACH (event, &profile->events) {
        if (endpoints && event->time_ns >= view->from_ns && event->time_ns < view->to_ns)
            sight_pulses_count(&counter, event);
    }
    free(endpoints);
    return endpoints && sight_pulses_coarsen(pulses, &counter.step, SIGHT_STEP_LAST, MOST_PULSES);
}

static uint64_t time_of(const void *pulse)
{
    return ((const struct sight_pulse *)pulse)->epoch_ns;
}

static uint64_t endpoint_of(const void *pulse)
{
    return ((const struct sight_pulse *)pulse)->endpoint;
}

static double logarithm(const struct bin *bin)
{
    return log((double)bin->cost_ns / (double)bin->requests);
}

static bool fill_bins(struct series *series, const struct sight_pulse *first, const struct sight_pulse *end)
{
    struct bin bin = { .epoch_ns = first->epoch_ns };
    series->bins.count = 0;
    for (const struct sight_pulse *pulse = first; pulse < end; pulse++) {
        bin.requests += pulse->requests;
        bin.cost_ns += pulse->cost_ns;
        uint64_t next_ns = pulse + 1 < end ? pulse[1].epoch_ns : pulse->epoch_ns + sight_step_ns(pulse->step);
        if (bin.requests < BIN_REQUESTS || bin.cost_ns < BIN_COST_NS || next_ns == pulse->epoch_ns)
            continue;
        if (!SIGHT_PUSH(&series->bins, bin))
            return false;
        bin = (struct bin){ .epoch_ns = next_ns, .sum = bin.sum + logarithm(&bin) };
    }
    return SIGHT_PUSH(&series->bins, bin);
}

static int compare_numbers(const void *left, const void *right)
{
    return (*(const double *)left > *(const double *)right) -
           (*(const double *)left < *(const double *)right);
}

// From the median difference of neighbours, which a few steps do not move.
static bool find_deviation(struct series *series)
{
    const double median_difference = 0.954; // of two draws from the standard normal distribution
    size_t count = series->bins.count - 2;
    double *differences = calloc(count, sizeof *differences);
    if (!differences)
        return false;
    for (size_t i = 0; i < count; i++)
        differences[i] = fabs(logarithm(&series->bins.items[i + 1]) - logarithm(&series->bins.items[i]));
    qsort(differences, count, sizeof *differences, compare_numbers);
    series->deviation = fmax(differences[count / 2] / median_difference, LEAST_DEVIATION);
    free(differences);
    return true;
}

static double mean_between(const struct series *series, size_t from, size_t to)
{
    return (series->bins.items[to].sum - series->bins.items[from].sum) / (double)(to - from);
}

static void try_range(const struct series *series, size_t from, size_t to, struct cut *best)
{
    for (size_t at = from + LEVEL_BINS; at + LEVEL_BINS <= to; at++) {
        double change = fabs(mean_between(series, at, to) - mean_between(series, from, at));
        double score = change * change * (double)(at - from) * (double)(to - at) / (double)(to - from);
        if (change >= LEAST_RISE && score > best->score)
            *best = (struct cut){ at, score };
    }
}

// Ranges of every size are tried, since a short rise hardly moves the mean of a long one.
static bool add_cut(struct series *series)
{
    struct cut best = { .score = pow(STANDARD_ERRORS * series->deviation, 2) };
    for (size_t level = 0; level + 1 < series->cut_count; level++) {
        size_t from = series->cuts[level];
        size_t to = series->cuts[level + 1];
        for (size_t size = to - from; size >= (size_t)2 * LEVEL_BINS; size = size * 2 / 3) {
            for (size_t start = from; start + size / 2 < to; start += size / 3)
                try_range(series, start, SIGHT_MIN(start + size, to), &best);
        }
    }
    if (!best.bin)
        return false;
    size_t place = series->cut_count++;
    for (; series->cuts[place - 1] > best.bin; place--)
        series->cuts[place] = series->cuts[place - 1];
    series->cuts[place] = best.bin;
    return true;
}

static struct bin level_of(const struct series *series, size_t level)
{
    struct bin sum = { .epoch_ns = series->bins.items[series->cuts[level]].epoch_ns };
    for (size_t i = series->cuts[level]; i < series->cuts[level + 1]; i++) {
        sum.requests += series->bins.items[i].requests;
        sum.cost_ns += series->bins.items[i].cost_ns;
    }
    return sum;
}

static double rise_at(const struct series *series, size_t level)
{
    const size_t *cut = &series->cuts[level];
    return mean_between(series, cut[0], cut[1]) - mean_between(series, cut[-1], cut[0]);
}

// A cut that stood out in a short range may not between the whole levels that it parts.
static bool drop_weakest_cut(struct series *series)
{
    size_t weakest = 0;
    for (size_t level = 1; level + 1 < series->cut_count; level++) {
        if (fabs(rise_at(series, level)) < (weakest ? fabs(rise_at(series, weakest)) : LEAST_RISE))
            weakest = level;
    }
    series->cut_count -= weakest != 0;
    for (size_t level = weakest; weakest && level < series->cut_count; level++)
        series->cuts[level] = series->cuts[level + 1];
    return weakest != 0;
}

static bool add_steps(struct sight_cost_steps *steps, const struct sight_view *view, struct series *series,
                      sight_id endpoint)
{
    uint64_t start_ns = view->profile->start_epoch_ns;
    series->cuts[0] = 0;
    series->cuts[1] = series->bins.count - 1;
    for (series->cut_count = 2; series->cut_count < SIGHT_COUNT(series->cuts) && add_cut(series);)
        continue;
    while (drop_weakest_cut(series))
        continue;
    for (size_t level = 1; level + 1 < series->cut_count; level++) {
        struct bin before = level_of(series, level - 1);
        struct bin after = level_of(series, level);
        bool last = level + 2 == series->cut_count;
        struct sight_cost_step step = {
            .endpoint = endpoint,
            .before_ns = SIGHT_EXCESS(before.epoch_ns, start_ns),
            .at_ns = SIGHT_EXCESS(after.epoch_ns, start_ns),
            .until_ns = SIGHT_EXCESS(series->bins.items[series->cuts[level + 1]].epoch_ns, start_ns),
            .fell_back = !last && -rise_at(series, level + 1) > rise_at(series, level) * 2 / 3,
            .cost_before_ns = (double)before.cost_ns / (double)before.requests,
            .cost_after_ns = (double)after.cost_ns / (double)after.requests,
            .requests_before = before.requests,
            .requests_after = after.requests,
        };
        if (rise_at(series, level) > 0 && step.cost_after_ns > step.cost_before_ns &&
            !SIGHT_PUSH(steps, step))
            return false;
    }
    return true;
}

// A tenth more on every request of a busy endpoint is more often the machine than a doubling of a rare one
// is.
static int compare_steps(const void *left, const void *right)
{
    double sizes[2];
    for (size_t i = 0; i < 2; i++) {
        const struct sight_cost_step *step = i ? left : right;
        double rise_ns = step->cost_after_ns - step->cost_before_ns;
        sizes[i] = rise_ns * (double)step->requests_after * pow(rise_ns / step->cost_after_ns, 2);
    }
    return compare_numbers(&sizes[0], &sizes[1]);
}

static bool search(struct sight_cost_steps *steps, const struct sight_view *view, struct sight_pulse *pulses,
                   size_t count)
{
    struct series series = { 0 };
    bool whole = sight_sort(pulses, count, sizeof *pulses, time_of) &&
                 sight_sort(pulses, count, sizeof *pulses, endpoint_of);
    for (size_t first = 0, end = 0; whole && first < count; first = end) {
        while (end < count && pulses[end].endpoint == pulses[first].endpoint)
            end++;
        whole = fill_bins(&series, pulses + first, pulses + end) &&
                (series.bins.count <= (size_t)2 * LEVEL_BINS ||
                 (find_deviation(&series) && add_steps(steps, view, &series, pulses[first].endpoint)));
    }
    SIGHT_FREE(&series.bins);
    if (steps->count)
        qsort(steps->items, steps->count, sizeof *steps->items, compare_steps);
    return whole;
}

bool sight_cost_steps_init(struct sight_cost_steps *steps, const struct sight_view *view)
{
    *steps = (struct sight_cost_steps){ 0 };
    struct sight_table pulses = SIGHT_PULSES;
    bool whole = !view->kind_counts[SIGHT_EVENT_SPAN] ||
                 (sight_view_pulses(view, &pulses) &&
                  (!pulses.last || search(steps, view, sight_table_row(&pulses, 1), pulses.last)));
    sight_table_deinit(&pulses);
    return whole;
}
