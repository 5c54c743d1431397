// Threads that begin in one place keep being started, and do not end.
#pragma once

#include "findings/findings.h"

// The finding's `count` is of those that are left at the end.
struct sight_thread_growth {
    double per_second;
    sight_id waiting; // a stack at which one of them has spent its time; may be 0
    size_t processes;
};

sight_rule sight_find_thread_growth;
