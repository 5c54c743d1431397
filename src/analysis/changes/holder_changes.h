// What each holder has gained or lost between the last walks of two views. Holders are matched by their
// paths.
#pragma once

#include "analysis/changes/growth.h"
#include "analysis/memory/holders.h"

struct sight_holder_change {
    enum sight_side side; // on which it is larger
    sight_id path;        // a stack of that side's view
    uint64_t bytes[SIGHT_SIDES], objects[SIGHT_SIDES];
};

typedef SIGHT_ARRAY(struct sight_holder_change) sight_holder_changes;

// The largest change first, and none that is 0. False when out of memory.
bool sight_find_holder_changes(const struct sight_view *before, const struct sight_view *after,
                               sight_holder_changes *changes);
