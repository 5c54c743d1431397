// Threads that are ready to run spend much of their busy time waiting for the GVL.
#pragma once

#include "findings/findings.h"

struct sight_gvl_contention {
    sight_id thread; // one of the family that waits most
    size_t threads, other_threads;
    struct sight_times times;             // of that family
    sight_id holder_thread, holder_stack; // the method that held it most; 0 when unknown
    double holder_share;
    bool by_cause;   // that is a share of the waiting, and not of all holding
    bool stands_out; // the holder does
    bool each_other;
    size_t threads_each, enough_threads; // in a process of the family, and as many as keep its GVL busy
};

sight_rule sight_find_gvl_contention;
