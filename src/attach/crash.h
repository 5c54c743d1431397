// Writes the report of a crash, in a fresh process: the one that crashed may hold any lock, and its heap may
// be in ruins.
#pragma once

#include "os/frozen.h"
#include "profile/catalog.h"
#include "vm/builder.h"

bool sight_crash_report(struct sight_error *err);

// The crashing thread's stack with its native frames. `ruby` may be NULL. Weak, because it needs elfutils.
__attribute__((weak)) sight_id sight_crash_mixed_stack(struct sight_frozen *frozen,
                                                       struct sight_catalog *catalog,
                                                       const struct sight_landmarks *ruby);
