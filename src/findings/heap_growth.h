// What one holder keeps alive rises to the end of the recording. Without a walk of the heap, the same of what
// one method has allocated.
#pragma once

#include "findings/findings.h"

enum {
    SIGHT_GROWTH_SITES = 3
};

struct sight_heap_growth {
    sight_id held_by;    // a stack: the holder's path; 0 when it is not known
    sight_id class_name; // a string: that of most of the bytes; may be 0
    size_t processes;
    bool unconfirmed; // by a walk or a major GC
    uint64_t samples;
    double margin;

    // With a holder, the finding's bytes and count are the holder's, from a walk.
    uint64_t walked_ns, retained_bytes;
    bool is_outdated; // that walk was not at the end
    struct sight_growth_site {
        sight_id stack; // 0 past the last
        double share;   // of the growth
    } sites[SIGHT_GROWTH_SITES];
};

sight_rule sight_find_heap_growth;
