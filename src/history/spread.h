// Gives sums places in time, for the formats that have a time axis.
#pragma once

#include "history/when.h"
#include "profile/profile.h"

// Lays each thread's sums of one kind end to end within their step, and within `window` where the step
// overlaps it. The profile must be finished. False when out of memory.
bool sight_sums_spread(struct sight_profile *profile, struct sight_span window);
