// The process between the program and a helper. An exec makes any process an ordinary child, which sends
// SIGCHLD and which Process.wait finds; so the helper is the child of one that never calls exec. An orphan
// would not do, since it comes back to a program that is a container's first process.
#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include "os/helper/helper.h"

enum {
    SIGHT_HELPER_CHANNEL = 3,
    SIGHT_KEEPER_STACK_BYTES = 64 << 10,
};

// The keeper shares the program's memory, so that starting it copies nothing. Read this once it has ended.
struct sight_keeper {
    const struct sight_helper_job *job;
    pid_t parent, self;
    int start_errno;
    bool out_of_time;
    int status; // the helper's, as wait gives it
    struct rusage usage;
    _Alignas(16) char stack[SIGHT_KEEPER_STACK_BYTES], helper_stack[SIGHT_KEEPER_STACK_BYTES];
};

// Only a wait with __WCLONE sees it. -1, with errno, on failure. Context: a thread that blocks all signals.
pid_t sight_keeper_start(struct sight_keeper *keeper);
