// The part of each process's time in which growth means something. Its boot does not count. Nor do a server's
// waits before its first request and after its last, whereas any other program that rests has stopped
// growing.
#pragma once

#include "analysis/view.h"

enum {
    SIGHT_WORK_STEPS = 256
};

struct sight_working_time {
    uint64_t from_ns, to_ns;
    bool serves;
    uint64_t start_ns, step_ns;
    double allocated[SIGHT_WORK_STEPS + 1]; // objects, by the start of each step
};

// By process; the caller frees it. NULL when out of memory.
struct sight_working_time *sight_working_times(const struct sight_view *view);
// How far the process had come: by its allocations if it serves, since requests come unevenly, or else by
// time.
double sight_work_done(const struct sight_working_time *time, uint64_t at_ns);
