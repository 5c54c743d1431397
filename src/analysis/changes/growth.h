// Finds the one method that best explains why a request costs more than it did.
#pragma once

#include "analysis/view.h"

enum sight_side {
    SIGHT_BEFORE,
    SIGHT_AFTER,
    SIGHT_SIDES,
};

// A cost of one request, on each side.
struct sight_costs {
    double values[SIGHT_SIDES];
    double variances[SIGHT_SIDES];
};

struct sight_grown_method {
    sight_id method;          // a string
    sight_id stack;           // ends in it, on the line with the largest later cost seen
    struct sight_costs costs; // with all that it calls
    double own_after;         // as the site
    double waiting_growth;    // the part of its growth in which the thread was blocked
    double largest;
    size_t last_visit;
};

struct sight_growth {
    const struct sight_view *view;
    struct sight_table methods;
    struct sight_costs total;
    size_t visits;
};

struct sight_growth sight_growth_start(const struct sight_view *view);
void sight_growth_deinit(struct sight_growth *growth);
// Adds `slice->value` times `scale`, which makes it one request's. `stack` is of the growth's view.
void sight_growth_add(struct sight_growth *growth, enum sight_side side, const struct sight_slice *slice,
                      sight_id stack, double scale);
// The narrowest method that holds the growth. NULL when none grew beyond the noise, or memory ran out, which
// shows in `methods.failed`.
const struct sight_grown_method *sight_growth_culprit(const struct sight_growth *growth);

// How much `slice->value` would vary between runs of the same work. Samples and waits are taken to arrive
// at random.
double sight_slice_variance(const struct sight_slice *slice);
// The site of the next application method towards the root; 0 after the last.
sight_id sight_outer_site(const struct sight_view *view, sight_id site);
