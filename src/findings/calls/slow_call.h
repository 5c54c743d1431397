// One site's waits take most of its threads' time: a remote call, a subprocess, or sleeps.
#pragma once

#include "analysis/phrases.h"
#include "findings/findings.h"

enum sight_call_kind {
    SIGHT_CALL_NONE,
    SIGHT_CALL_REMOTE,
    SIGHT_CALL_SUBPROCESS,
    SIGHT_CALL_SLEEP,
};

struct sight_slow_call {
    enum sight_call_kind kind;
    sight_id endpoint; // a string: the one whose time `whole_ns` is; 0 for that of the crowd
    struct sight_crowd crowd;
    uint64_t part_ns, whole_ns;
    sight_id stack;          // the whole of the one that has most of the time
    uint64_t others_mean_ns; // of other callers of the same method; 0 for none
    sight_id retried;        // a string: the class of the exceptions before the sleeps; 0 for none
};

sight_rule sight_find_slow_call;
