// For tail.c: finds the methods behind one endpoint's excess.
#pragma once

#include "analysis/requests/tail.h"

// An endpoint's time at one site, in one state.
struct sight_tail_place {
    sight_id tail; // its index
    sight_id site;
    uint32_t state, role;
    struct sight_contrast ns;
    double variance; // of the excess, from sampling
};

// Fills the tail's methods, and uses up the places. False when out of memory.
bool sight_tail_find_methods(struct sight_tail *tail, const struct sight_view *view,
                             struct sight_tail_place *places, size_t count);
// Whether an excess is worth naming.
bool sight_tail_is_explained_by(const struct sight_tail *tail, double excess_ns, double variance);
