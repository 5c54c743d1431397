// What the collector did, from its spans and from the samples that met it.
#pragma once

#include "analysis/view.h"

struct sight_gc_cause {
    sight_id name; // a string, as GC.latest_gc_info's gc_by
    uint64_t ns;
};

// Of a process's time with the GVL.
struct sight_gc_load {
    uint64_t gc_cpu_ns, cpu_ns, wall_ns;
    uint64_t runs;
    bool in_other_ractor; // some of the GC
};

struct sight_gc {
    struct sight_gc_load *loads; // by process
    uint64_t cpu_ns;             // of all processes
    bool misses_pauses;          // so what follows tells too little
    uint64_t runs, major_runs, pauses;
    uint64_t ns, mark_ns, sweep_ns;
    uint64_t longest_pause_ns; // steps that were merged count by their mean
    struct sight_table causes; // of struct sight_gc_cause
    sight_id main_cause;       // a string; 0 when unknown
};

// False when out of memory; deinit is due either way.
bool sight_gc_init(struct sight_gc *gc, const struct sight_view *view);
void sight_gc_deinit(struct sight_gc *gc);
