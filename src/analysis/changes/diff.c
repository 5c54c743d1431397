#include "analysis/changes/diff.h"

#include <math.h>

#include "analysis/methods.h"

// Many methods are compared at once, so two standard errors would let several through by chance.
static const double STANDARD_ERRORS = 3;
static const double LEAST_SHARE_OF_ITSELF = 0.05, LEAST_SHARE_OF_TOTAL = 0.005;

static sight_id copy_frame(struct sight_catalog *to, const struct sight_catalog *from, sight_id id)
{
    struct sight_frame frame = sight_frame_at(from, id);
    struct sight_function function = sight_function_at(from, frame.function);
    function.name = sight_intern_string(to, sight_string(from, function.name));
    function.file = sight_intern_string(to, sight_string(from, function.file));
    function.library = sight_intern_string(to, sight_string(from, function.library));
    function.real_path = sight_intern_string(to, sight_string(from, function.real_path));
    return sight_intern_frame(to, sight_intern_function(to, function), frame.line);
}

// Gives what each stack of `from` is called in `to`, which the caller frees; NULL when out of memory.
static sight_id *copy_stacks(struct sight_catalog *to, const struct sight_catalog *from)
{
    sight_id *frames = calloc((size_t)from->frames.last + 1, sizeof *frames);
    sight_id *stacks = frames ? calloc((size_t)from->stacks.last + 1, sizeof *stacks) : NULL;
    for (sight_id id = 1; stacks && id <= from->frames.last; id++)
        frames[id] = copy_frame(to, from, id);
    for (sight_id id = 1; stacks && id <= from->stacks.last; id++) {
        struct sight_stack stack = sight_stack_at(from, id);
        stacks[id] = sight_intern_stack(to, stacks[stack.parent], frames[stack.frame]);
    }
    free(frames);
    return stacks;
}

// `stacks` gives the later profile's ids for the view's; NULL when they are the same.
static bool add_up(const struct sight_diff *diff, const struct sight_view *view, const sight_id *stacks,
                   bool only_sampled, struct sight_totals *totals, struct sight_error *err)
{
    if (!sight_totals_init_empty(totals, diff->after_totals.count, err))
        return false;
    for (struct sight_slice slice = { 0 }; sight_view_next_value(view, view->options.metric, &slice);) {
        if (!only_sampled || slice.event->samples)
            sight_totals_add(totals, stacks ? stacks[slice.stack] : slice.stack, &slice);
    }
    return true;
}

// Samples arrive as a Poisson process. Only the part of a value that was sampled varies: waits are measured.
// A value that was never seen may be about one sample's worth.
static double variance(uint64_t value, struct sight_sampled part, const struct sight_totals *all)
{
    if (part.samples)
        return (double)part.value * (double)part.value / (double)part.samples;
    double weight = !value && all->sample_sum ? (double)all->sum / (double)all->sample_sum : 0;
    return weight * weight;
}

static double size_of(const struct sight_change *change)
{
    return fabs((double)change->after - (double)change->before);
}

static void judge(const struct sight_diff *diff, struct sight_change *change)
{
    change->noise =
        STANDARD_ERRORS * sqrt(variance(change->before, change->before_sampled, &diff->before_sampled) +
                               variance(change->after, change->after_sampled, &diff->after_sampled));
    double size = size_of(change);
    change->significant =
        size > change->noise && size >= LEAST_SHARE_OF_ITSELF * (double)change->before &&
        size >= LEAST_SHARE_OF_TOTAL * (double)SIGHT_MAX(diff->before_totals.sum, diff->after_totals.sum);
}

static bool add_side(struct sight_diff *diff, const struct sight_totals *totals, struct sight_table *places,
                     struct sight_error *err)
{
    const struct sight_view *view = &diff->after;
    struct sight_outline outline;
    struct sight_methods methods = { 0 };
    bool whole = sight_outline_init_from(&outline, view, totals, err) &&
                 sight_methods_init(&methods, view, &outline, true, err);
    sight_outline_deinit(&outline);
    for (size_t i = 0; whole && i < methods.count; i++) {
        const struct sight_method *method = &methods.items[i];
        sight_id file = sight_function_at(&view->profile->catalog, method->function).file;
        sight_id key[] = { method->name,
                           view->options.lines ? file : view->code.functions[method->function].script,
                           view->options.lines ? method->line : 0 };
        sight_id place = sight_table_intern(places, key);
        if (!place || (place > diff->changes.count &&
                       !SIGHT_PUSH(&diff->changes, (struct sight_change){ .name = method->name }))) {
            whole = sight_fail_memory(err);
            break;
        }
        struct sight_change *change = &diff->changes.items[place - 1];
        uint64_t samples;
        uint64_t value = sight_method_value(view, method, &samples);
        bool before = totals == &diff->before_totals || totals == &diff->before_sampled;
        if (totals == &diff->before_sampled || totals == &diff->after_sampled) {
            *(before ? &change->before_sampled : &change->after_sampled) =
                (struct sight_sampled){ value, samples };
            continue;
        }
        change->function = method->function;
        change->line = method->line;
        change->application = sight_method_is_application(view, method);
        *(before ? &change->before : &change->after) = value;
        *(before ? &change->before_total : &change->after_total) = method->total;
    }
    sight_methods_deinit(&methods);
    return whole;
}

static int compare_changes(const void *left, const void *right)
{
    const struct sight_change *a = left;
    const struct sight_change *b = right;
    if (a->significant != b->significant)
        return b->significant - a->significant;
    if (a->significant && a->application != b->application)
        return b->application - a->application;
    if (size_of(a) != size_of(b))
        return size_of(a) > size_of(b) ? -1 : 1;
    return (a->function > b->function) - (a->function < b->function);
}

static bool compare_methods(struct sight_diff *diff, struct sight_error *err)
{
    struct sight_table places = SIGHT_SET(sight_id[3]);
    bool whole = add_side(diff, &diff->before_totals, &places, err) &&
                 add_side(diff, &diff->after_totals, &places, err) &&
                 add_side(diff, &diff->before_sampled, &places, err) &&
                 add_side(diff, &diff->after_sampled, &places, err);
    sight_table_deinit(&places);
    SIGHT_EACH (change, &diff->changes)
        judge(diff, change);
    if (diff->changes.count)
        qsort(diff->changes.items, diff->changes.count, sizeof *diff->changes.items, compare_changes);

    // Totals of time are read from clocks, whatever the samples that divide them. Those of memory are
    // estimates.
    bool estimated = diff->after.options.metric >= SIGHT_METRIC_ALLOC_OBJECTS;
    diff->total = (struct sight_change){
        .before = diff->before_totals.sum,
        .after = diff->after_totals.sum,
    };
    if (estimated) {
        diff->total.before_sampled =
            (struct sight_sampled){ diff->before_sampled.sum, diff->before_sampled.sample_sum };
        diff->total.after_sampled =
            (struct sight_sampled){ diff->after_sampled.sum, diff->after_sampled.sample_sum };
    }
    judge(diff, &diff->total);
    return whole;
}

bool sight_diff_init(struct sight_diff *diff, struct sight_profile *before, struct sight_profile *after,
                     const struct sight_view_options *options, struct sight_error *err)
{
    *diff = (struct sight_diff){ 0 };
    if (!sight_view_init(&diff->before, before, options, err))
        return false;
    sight_id *stacks = copy_stacks(&after->catalog, &before->catalog);
    if (!stacks)
        return sight_fail_memory(err);
    bool whole = sight_view_init(&diff->after, after, options, err) &&
                 sight_totals_init(&diff->after_totals, &diff->after, err) &&
                 add_up(diff, &diff->before, stacks, false, &diff->before_totals, err) &&
                 add_up(diff, &diff->before, stacks, true, &diff->before_sampled, err) &&
                 add_up(diff, &diff->after, NULL, true, &diff->after_sampled, err) &&
                 compare_methods(diff, err);
    free(stacks);
    return whole;
}

void sight_diff_deinit(struct sight_diff *diff)
{
    sight_view_deinit(&diff->before);
    sight_view_deinit(&diff->after);
    sight_totals_deinit(&diff->before_totals);
    sight_totals_deinit(&diff->after_totals);
    sight_totals_deinit(&diff->before_sampled);
    sight_totals_deinit(&diff->after_sampled);
    SIGHT_FREE(&diff->changes);
}

double sight_change_percent(const struct sight_change *change)
{
    if (!change->before)
        return change->after ? INFINITY : 0;
    return ((double)change->after - (double)change->before) * 100 / (double)change->before;
}
