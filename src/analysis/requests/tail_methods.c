#include "analysis/requests/tail_methods.h"

enum {
    MOST_CALLERS = 64, // that are looked at, from a site outwards
    MOST_SPREAD_CAUSES = 3,
};

static const double LEAST_SHARE_OF_EXCESS = 0.1;
static const double LEAST_STANDARD_ERRORS = 2.5;
// A callee with this much of its caller's excess is the better answer.
static const double NEARLY_ALL = 0.8;

struct suspect {
    sight_id method;
    uint32_t role;
    struct sight_contrast ns;
    double variance, states_ns[SIGHT_STATES];
    sight_id stack;
    double stack_ns; // the excess at `stack`
    size_t depth;    // how many application frames lead to `stack`
    size_t seen_in;  // the last place that was added, from 1, so that recursion counts once
};

bool sight_tail_is_explained_by(const struct sight_tail *tail, double excess_ns, double variance)
{
    return excess_ns >= LEAST_SHARE_OF_EXCESS * sight_contrast_excess(tail->ns) &&
           excess_ns * excess_ns >= LEAST_STANDARD_ERRORS * LEAST_STANDARD_ERRORS * variance;
}

static void charge(struct suspect *suspect, const struct sight_tail_place *place, sight_id stack,
                   size_t depth)
{
    double excess_ns = sight_contrast_excess(place->ns);
    suspect->ns.slow += place->ns.slow;
    suspect->ns.median += place->ns.median;
    suspect->variance += place->variance;
    suspect->states_ns[place->state] += excess_ns;
    if (!suspect->stack || excess_ns > suspect->stack_ns) {
        suspect->stack = stack;
        suspect->stack_ns = excess_ns;
        suspect->depth = depth;
    }
}

static bool is_cause(const struct sight_tail *tail, const struct suspect *suspect)
{
    return sight_tail_is_explained_by(tail, sight_contrast_excess(suspect->ns), suspect->variance);
}

static bool name_cause(struct sight_tail *tail, const struct suspect *suspect)
{
    enum sight_state most = 0;
    for (enum sight_state state = 0; state < SIGHT_STATES; state++)
        most = suspect->states_ns[state] > suspect->states_ns[most] ? state : most;
    return SIGHT_PUSH(&tail->methods,
                      (struct sight_tail_method){ suspect->role, most, suspect->stack, suspect->ns });
}

// A place that a cause explains is left without a site.
static bool name_sites(struct sight_tail *tail, const struct sight_view *view,
                       struct sight_tail_place *places, size_t count, struct sight_table *suspects)
{
    for (const struct sight_tail_place *place = places; place < places + count; place++) {
        struct suspect *suspect = sight_table_upsert(
            suspects, (uint32_t[]){ view->code.stacks[place->site].site_method, place->role });
        if (!suspect)
            return false;
        charge(suspect, place, place->site, 0);
    }
    for (struct sight_tail_place *place = places; place < places + count; place++) {
        sight_id id = sight_table_find(
            suspects, (uint32_t[]){ view->code.stacks[place->site].site_method, place->role });
        if (place->role != SIGHT_TAIL_SITE || is_cause(tail, sight_table_row(suspects, id)))
            place->site = 0;
    }
    for (sight_id id = 1; id <= suspects->last; id++) {
        const struct suspect *suspect = sight_table_row(suspects, id);
        if (is_cause(tail, suspect) && !name_cause(tail, suspect))
            return false;
    }
    return true;
}

static void charge_callers(const struct sight_view *view, const struct sight_tail_place *places, size_t count,
                           struct sight_table *suspects)
{
    sight_table_clear(suspects);
    for (size_t i = 0; i < count; i++) {
        sight_id chain[MOST_CALLERS];
        size_t length = 0;
        for (sight_id site = places[i].site; site && length < MOST_CALLERS;
             site = sight_caller_site(&view->code, site))
            chain[length++] = site;
        for (size_t at = 0; at < length; at++) {
            struct suspect *suspect = sight_table_upsert(
                suspects, (uint32_t[]){ view->code.stacks[chain[at]].site_method, SIGHT_TAIL_CALLER });
            if (suspect && suspect->seen_in != i + 1) {
                suspect->seen_in = i + 1;
                charge(suspect, &places[i], chain[at], length - at);
            }
        }
    }
}

// A method that is only slower in step with the whole request, as the controller's action is, tells nothing.
static bool is_telling(const struct sight_tail *tail, const struct suspect *suspect)
{
    return is_cause(tail, suspect) &&
           suspect->ns.slow * tail->ns.median > 2 * suspect->ns.median * tail->ns.slow;
}

static const struct suspect *pick_caller(const struct sight_tail *tail, const struct sight_table *suspects)
{
    double most_ns = 0;
    for (sight_id id = 1; id <= suspects->last; id++) {
        const struct suspect *suspect = sight_table_row(suspects, id);
        if (is_telling(tail, suspect))
            most_ns = SIGHT_MAX(most_ns, sight_contrast_excess(suspect->ns));
    }
    const struct suspect *innermost = NULL;
    for (sight_id id = 1; id <= suspects->last; id++) {
        const struct suspect *suspect = sight_table_row(suspects, id);
        if (is_telling(tail, suspect) && sight_contrast_excess(suspect->ns) >= NEARLY_ALL * most_ns &&
            (!innermost || suspect->depth > innermost->depth))
            innermost = suspect;
    }
    return innermost;
}

static void forget_callees(const struct sight_view *view, struct sight_tail_place *places, size_t count,
                           sight_id method)
{
    for (struct sight_tail_place *place = places; place < places + count; place++) {
        sight_id site = place->site;
        for (size_t depth = 0; site && depth < MOST_CALLERS;
             depth++, site = sight_caller_site(&view->code, site))
            place->site = view->code.stacks[site].site_method == method ? 0 : place->site;
    }
}

static int compare_methods(const void *left, const void *right)
{
    const struct sight_tail_method *a = left;
    const struct sight_tail_method *b = right;
    double order = sight_contrast_excess(b->ns) - sight_contrast_excess(a->ns);
    return order != 0 ? (order > 0) - (order < 0) : (a->stack > b->stack) - (a->stack < b->stack);
}

bool sight_tail_find_methods(struct sight_tail *tail, const struct sight_view *view,
                             struct sight_tail_place *places, size_t count)
{
    struct sight_table suspects = SIGHT_TABLE(struct suspect, offsetof(struct suspect, ns));
    bool whole = name_sites(tail, view, places, count, &suspects);
    for (size_t i = 0; whole && i < MOST_SPREAD_CAUSES; i++) {
        charge_callers(view, places, count, &suspects);
        const struct suspect *caller = pick_caller(tail, &suspects);
        whole = !suspects.failed && (!caller || name_cause(tail, caller));
        if (!caller)
            break;
        forget_callees(view, places, count, caller->method);
    }
    sight_table_deinit(&suspects);
    if (tail->methods.count)
        qsort(tail->methods.items, tail->methods.count, sizeof *tail->methods.items, compare_methods);
    return whole;
}
