// Makes room in a directory of periods without losing a total: the oldest periods become a roll-up, and
// neighbouring roll-ups become one. All have about the same size, so the older ones cover more time.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

struct sight_roll_up_outcome {
    size_t periods, roll_ups; // that were replaced
    uint64_t bytes_before, bytes_after;
};

// Does nothing unless sight_roll_up_due_bytes are taken. Leaves alone the recordings that are being written
// or uploaded, or have been sent in part. After a failure, each period still counts once.
bool sight_directory_roll_up(const char *directory, uint64_t max_bytes, struct sight_roll_up_outcome *outcome,
                             struct sight_error *err);
