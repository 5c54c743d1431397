// Drops the rows of a profile's catalog that nothing refers to any more.
#pragma once

#include "profile/reader.h"

// All ids of the catalog change. `reader` is the one that is reading into the profile, or NULL. False when
// out of memory, after which the profile is of no more use.
bool sight_profile_compact(struct sight_profile *profile, struct sight_reader *reader);
