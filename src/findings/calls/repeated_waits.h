// One method makes many I/O waits, one after another, for each unit of work: an N+1.
#pragma once

#include "analysis/phrases.h"
#include "findings/findings.h"

struct sight_repeated_waits {
    struct sight_crowd crowd;
    uint64_t busy_ns;
    bool asleep, in_fibers;
};

sight_rule sight_find_repeated_waits;
