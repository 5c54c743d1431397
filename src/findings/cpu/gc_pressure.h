// The collector takes a large share of a busy program's time.
#pragma once

#include "findings/findings.h"

struct sight_gc_pressure {
    uint64_t cpu_ns;      // with the GVL, of the processes under pressure
    double overall_share; // of GC in all processes
    sight_id cause;       // a string: the main trigger; 0 when unknown
    bool asked_for;       // by GC.start

    // Where most bytes were allocated or, without `allocated_bytes`, most GC time was spent. It is the
    // culprit if it stands out.
    sight_id top_stack;
    double top_share;
    double hot_share; // of all CPU time, if that method has most of it; else 0
    uint64_t allocated_bytes;
    sight_id class_name;
    sight_id objects_stack; // another method, which has most of the objects; or 0
    double objects_share;

    // A setting that would make collections rarer.
    enum sight_gc_setting {
        SIGHT_GC_NO_SETTING,
        SIGHT_GC_MORE_SLOTS,
        SIGHT_GC_MORE_MALLOC,
    } setting;
    uint64_t value, extra_bytes;
    unsigned rarer;   // by what factor
    bool malloc_next; // with more slots, malloc would trigger them instead
    bool sized_heaps; // Ruby has a setting for each size of slot
};

sight_rule sight_find_gc_pressure;
