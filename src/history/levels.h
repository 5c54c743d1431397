// Censuses and counters are levels, which cannot be summed. A long input keeps some of them, as they are.
#pragma once

#include "profile/profile.h"

// Of each process and step of time, keeps the last census, and each counter's last and highest value.
// Censuses get longer steps if they would else take more than `most_events`. False when out of memory.
bool sight_levels_thin(struct sight_profile *profile, unsigned step, size_t most_events);
