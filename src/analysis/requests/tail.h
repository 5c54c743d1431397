// What the slowest 5% of each endpoint's requests do that its median ones, the middle half, don't.
#pragma once

#include "analysis/requests/statements.h"

enum {
    SIGHT_TAIL_LEAST_REQUESTS = 20, // so that 5% is at least one
};

// An amount in the mean slow request and in the mean median one.
struct sight_contrast {
    double slow, median;
};

static inline double sight_contrast_excess(struct sight_contrast contrast)
{
    return contrast.slow - contrast.median;
}

enum sight_tail_role {
    SIGHT_TAIL_SITE,   // the request's time is in this method, or in its library calls
    SIGHT_TAIL_CALLER, // it is spread over the methods that this one calls
    SIGHT_TAIL_HOLDER, // the request waits while another thread holds the GVL or a lock in this method
};

struct sight_tail_method {
    enum sight_tail_role role;
    enum sight_state state; // of most of the excess
    sight_id stack;         // its site is the method, at the line with most of the excess
    struct sight_contrast ns;
};

struct sight_tail_statement {
    struct sight_statement_key key;
    sight_id stack;
    struct sight_contrast ns, count;
};

struct sight_tail {
    sight_id endpoint; // a string
    uint64_t requests;
    double slow_requests;
    struct sight_contrast ns, queue_ns, states_ns[SIGHT_STATES];
    // Those that explain a tenth of the excess or more, beyond the noise of sampling; by falling excess.
    SIGHT_ARRAY(struct sight_tail_method) methods;
    SIGHT_ARRAY(struct sight_tail_statement) statements;
};

struct sight_tails {
    SIGHT_ARRAY(struct sight_tail) list; // by the falling excess of all slow requests together
    size_t small_endpoints;              // that have too few requests
};

// False when out of memory; deinit is due either way.
bool sight_tails_init(struct sight_tails *tails, const struct sight_view *view,
                      const struct sight_endpoints *endpoints);
void sight_tails_deinit(struct sight_tails *tails);
// Whether the slow requests take too little longer than the median ones to have causes.
bool sight_tail_is_flat(const struct sight_tail *tail);
