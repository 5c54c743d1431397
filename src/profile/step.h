// The steps of time by which a long input's events are summed. They count from the epoch, and each is a
// multiple of the one before.
#pragma once

#include "base/clock.h"

// Stored in recordings.
enum {
    SIGHT_STEP_SECOND = 1,
    SIGHT_STEP_MINUTE = 4,
    SIGHT_STEP_DAY = 12,
    SIGHT_STEP_LAST = 24,
};

// 0 for step 0, which stands for none.
static inline uint64_t sight_step_ns(unsigned step)
{
    static const uint32_t seconds[] = { 0, 1, 5, 15, 60, 300, 600, 1800, 3600, 7200, 14400, 43200, 86400 };
    return step <= SIGHT_STEP_DAY ? seconds[step] * SIGHT_SECOND
                                  : seconds[SIGHT_STEP_DAY] * SIGHT_SECOND << (step - SIGHT_STEP_DAY);
}

// Such as "10 min".
static inline const char *sight_step_name(unsigned step)
{
    static const char *const names[] = { "",       "1 s", "5 s", "15 s", "1 min", "5 min", "10 min",
                                         "30 min", "1 h", "2 h", "4 h",  "12 h",  "1 day", "several days" };
    return names[step <= SIGHT_STEP_DAY ? step : SIGHT_STEP_DAY + 1];
}

// The start of the step that holds an instant.
static inline uint64_t sight_step_start_ns(unsigned step, uint64_t epoch_ns)
{
    return step ? epoch_ns - epoch_ns % sight_step_ns(step) : epoch_ns;
}
