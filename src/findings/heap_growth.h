// The live bytes from one method keep rising to the end of the recording.
#pragma once

#include "findings/findings.h"

struct sight_heap_growth {
    sight_id class_name; // a string: that of most of the bytes; may be 0
    size_t processes;
    bool unconfirmed; // by a major GC
    uint64_t samples;
    double margin;
};

sight_rule sight_find_heap_growth;
