// Writes the report of a crash, in a fresh process: the one that crashed may hold any lock, and its heap may
// be in ruins.
#pragma once

#include "os/frozen.h"
#include "profile/catalog.h"
#include "vm/builder.h"

bool sight_crash_report(struct sight_error *err);

// Sets `stack` to the crashing thread's, with its native frames. `ruby` may be NULL. False without elfutils.
bool sight_crash_add_native_frames(struct sight_frozen *frozen, struct sight_catalog *catalog,
                                   const struct sight_landmarks *ruby, sight_id *stack);
