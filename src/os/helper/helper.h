// Does a job in a process of the rbsight executable, so that its libraries, sockets and memory stay out of
// the profiled program. The program cannot wait for that process and gets no SIGCHLD from it. It has none of
// the program's descriptors, runs as the program's user of the moment, and ends with the thread that started
// it.
#pragma once

#include <limits.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

struct sight_helper_job {
    const char *executable;
    char *const *arguments, *const *environment; // as for execve
    void *reply;                                 // gets the helper's last reply, if it makes one; may be NULL
    size_t reply_size;
    const _Atomic uint64_t *deadline_ns; // once it is set and has passed, the helper is killed; may be NULL
    uint64_t cpu_ns;                     // what the helper has used
};

// The executable that was built with this code. Call it early: it takes the loader's lock.
void sight_helper_find_executable(char path[PATH_MAX]);
// Waits for the helper, and fails unless it has exited with 0. Context: a thread that blocks all signals.
bool sight_helper_run(struct sight_helper_job *job, struct sight_error *err);

// In the helper. Its stdout and stderr lead nowhere.
void sight_helper_reply(const void *reply, size_t size);
