// Stops one thread of another process. This is a ptrace stop and no signal, so the kernel lets the thread go
// on if this process dies. It can make a blocked epoll_wait fail with EINTR: pause only threads that run.
#pragma once

#include <signal.h>
#include <sys/types.h>

#include "base/error.h"
#include "os/registers.h"

struct sight_pause {
    pid_t pid, tid;
    int signal;    // one that arrived for the thread meanwhile
    sigset_t mask; // ours, from before
};

// SIGHT_NOT_FOUND when the thread has ended. Pause one thread at a time, and resume from the same thread.
bool sight_pause_thread(struct sight_pause *pause, pid_t pid, pid_t tid, struct sight_error *err);
bool sight_pause_registers(const struct sight_pause *pause, struct sight_task_registers *registers);
void sight_pause_resume(struct sight_pause *pause);

// The pc and sp of a thread that is blocked, without stopping it. False while it runs.
bool sight_blocked_registers(pid_t pid, pid_t tid, struct sight_task_registers *registers);
