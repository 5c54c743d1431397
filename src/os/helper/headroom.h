// How much more memory this process could take before the kernel kills one.
#pragma once

#include <stdint.h>

// The least that the machine and the process's cgroups have left; UINT64_MAX when none says. It neither
// allocates nor locks.
uint64_t sight_headroom_bytes(void);
// The size of all mappings, as RLIMIT_AS counts it; 0 when unknown.
uint64_t sight_mapped_bytes(void);
