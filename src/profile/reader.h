// Reads recordings into a profile.
#pragma once

#include "base/error.h"
#include "profile/profile.h"

// Adds the good chunks among `bytes` to `profile`, and counts the rest in its `damaged_bytes`. Fails when
// there is no good chunk, or one of a later format version. sight_profile_finish is due after the last call.
bool sight_recording_read(struct sight_profile *profile, const void *bytes, size_t size,
                          struct sight_error *err);
