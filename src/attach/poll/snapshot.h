// One look at a target, as a profile: each thread has one TIME event of a nanosecond.
#pragma once

#include "attach/poll/stack_reader.h"
#include "profile/profile.h"

// `profile` must be empty, and is finished on success.
bool sight_snapshot_take(struct sight_target *target, struct sight_stack_options options,
                         struct sight_profile *profile, struct sight_error *err);
