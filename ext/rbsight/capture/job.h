// Has a function called at Ruby's next safepoint, with the GVL.
#pragma once

#include "capture/shared.h"

struct sight_job {
    void (*run)(void *unused);
    unsigned handle;
    bool prepared;
};

// Context: gvl. False when Ruby's table of jobs is full.
bool sight_job_prepare(struct sight_job *job);
// Context: any thread, the GC included. From a native thread, the job runs in the main Ractor.
void sight_job_trigger(struct sight_job *job);
