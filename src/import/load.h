// Reads recordings, and the files of other tools, into a profile.
#pragma once

#include "base/error.h"
#include "profile/profile.h"

// Initializes, loads and finishes a profile. The path "-" is stdin. Deinit is due either way.
bool sight_profile_load(struct sight_profile *profile, char *const *paths, size_t count,
                        struct sight_error *err);
