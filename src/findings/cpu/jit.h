// A long CPU-bound run is interpreted: YJIT is off, or has no room for more code.
#pragma once

#include "findings/findings.h"

struct sight_jit {
    uint64_t interpreted_ns, cpu_ns;
    uint64_t full_bytes; // at which its memory stopped growing; 0 when it is off
};

sight_rule sight_find_jit;
