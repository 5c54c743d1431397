// One call raises a process's peak RSS far above what it needs afterwards.
#pragma once

#include "findings/findings.h"

// The finding's `bytes` are what the call added to the peak.
struct sight_memory_spike {
    uint64_t peak_bytes;
    uint64_t later_bytes; // that it needed afterwards; 0 when no major GC has run to show that
    uint64_t kept_bytes;  // its RSS at the end
    uint64_t time_ns;     // when the rise began
    sight_id endpoint;    // a string; may be 0
    sight_id busiest;     // the stack that took most of the pages
    size_t processes;
};

sight_rule sight_find_memory_spike;
