// Threads could run, and wait for a CPU.
#pragma once

#include "findings/findings.h"

struct sight_cpu_starvation {
    enum sight_shortage {
        SIGHT_SHORT_OF_QUOTA,
        SIGHT_SHORT_OF_CPUS, // for the recording's own processes
        SIGHT_SHORT_BY_OTHERS,
    } shortage;
    uint64_t busy_ns;
    double used_cpus, wanted_cpus; // on average
    double quota;
    unsigned cpus; // 0 when unknown
    size_t processes;
};

sight_rule sight_find_cpu_starvation;
