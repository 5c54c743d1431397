// How many CPUs a process may use.
#pragma once

#include <sys/types.h>

// Each is 0 when unknown.
struct sight_cpu_limits {
    unsigned cpus; // in its affinity mask
    double quota;  // the tightest of its cgroup and those above, in CPUs; 0 for none
};

struct sight_cpu_limits sight_cpu_limits_of(pid_t pid);
