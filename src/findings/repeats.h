// For repeated_queries.c: the statements that are repeated, and the line that repeats each.
#pragma once

#include "analysis/requests/statements.h"
#include "findings/tallies.h"

// One statement of one endpoint, under one line.
struct sight_repeat {
    sight_id endpoint;
    sight_id line; // a frame: that of `culprit`
    struct sight_statement_key key;
    sight_id culprit; // a stack that ends at the loop; without one, at the statement's site
    struct sight_runs runs;
    // The part of the runs that is the repeat, and its requests: all of them, unless only some repeat it.
    uint64_t count, ns, requests;
    bool writes;
};

typedef SIGHT_ARRAY(struct sight_repeat) sight_repeats;

// False when out of memory. The caller frees the array either way.
bool sight_find_repeats(sight_repeats *repeats, const struct sight_tallies *tallies,
                        const struct sight_endpoints *endpoints);
