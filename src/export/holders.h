// Who held the GVL or the lock during each wait of a timeline. Sampled time says so itself; the exact spells
// of
// --timeline do not, and theirs are worked out from the other spells and from the sampled time nearby.
#pragma once

#include "export/timeline.h"

struct sight_holder {
    sight_id thread, stack; // 0 when unknown
};

// One for each of the timeline's slices. The caller frees it; NULL when out of memory.
struct sight_holder *sight_find_holders(const struct sight_timeline *timeline, const struct sight_view *view);
