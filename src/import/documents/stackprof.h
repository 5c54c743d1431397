// What the two halves of the reader of stackprof's dumps share.
#pragma once

#include "import/documents/document.h"

struct sight_stackprof_method {
    uint64_t address; // the dump's name for it
    const struct sight_node *facts;
    struct sight_function function;
};

struct sight_stackprof {
    const struct sight_import *import;
    struct sight_table methods;
    sight_id thread;
    double total;
};

sight_id sight_stackprof_frame(const struct sight_stackprof *dump, sight_id method, uint64_t line);
bool sight_stackprof_add(struct sight_stackprof *dump, sight_id stack, double samples,
                         struct sight_error *err);
// For a dump that has no stacks, only each method's counts.
bool sight_stackprof_estimate_stacks(struct sight_stackprof *dump, struct sight_error *err);
