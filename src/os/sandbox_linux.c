#include "os/sandbox.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "os/procfs.h"

// 0 without a filter. Kernels before 5.9 do not count them, and without /proc nothing is known.
static unsigned count_filters(void)
{
    struct sight_buffer status = { 0 };
    bool known = sight_procfs_take(sight_procfs_open("thread-self/status"), &status);
    const char *text = sight_buffer_string(&status);
    unsigned count = (unsigned)strtoul(sight_procfs_after(text, "\nSeccomp_filters:"), NULL, 10);
    bool filtered = !known || strtoul(sight_procfs_after(text, "\nSeccomp:"), NULL, 10);
    sight_buffer_deinit(&status);
    return count ? count : filtered;
}

static bool make_calls(enum sight_system_calls calls)
{
    uint32_t words[16] = { 0 };
    struct iovec word = { words, sizeof *words };
    int timer;
    switch (calls) {
    case SIGHT_CALLS_READ_MEMORY:
        return syscall(SYS_process_vm_readv, syscall(SYS_getpid), &word, 1, &word, 1, 0) > 0;
    case SIGHT_CALLS_TIMERS:
        // Any other failure, such as a limit, is for the real timers to meet and explain.
        if (syscall(SYS_timer_create, CLOCK_MONOTONIC, NULL, &timer) != 0)
            return errno == EAGAIN;
        return syscall(SYS_timer_settime, timer, 0, &(struct itimerspec){ 0 }, NULL) == 0 &&
               syscall(SYS_timer_delete, timer) == 0;
    default:
        return syscall(SYS_sched_getattr, 0, words, sizeof words, 0) == 0 &&
               syscall(SYS_sched_setattr, 0, words, 0) == 0;
    }
}

// The copy runs no fork handler, sends no SIGCHLD, leaves no core, and is seen only by a wait with __WCLONE.
static bool survives(enum sight_system_calls calls)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pid_t copy = (pid_t)syscall(SYS_clone, 0, 0, 0, 0, 0);
    if (!copy) {
        prctl(PR_SET_DUMPABLE, 0);
        _exit(make_calls(calls) ? EXIT_SUCCESS : EXIT_FAILURE);
    }
    int status = 0;
    bool ended = copy > 0 && waitpid(copy, &status, __WCLONE) == copy;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return ended && WIFEXITED(status) && WEXITSTATUS(status) == EXIT_SUCCESS;
}

bool sight_sandbox_allows(enum sight_system_calls calls)
{
    // Twice the number of filters that each answer is for, plus one if it was yes.
    static _Atomic unsigned answers[SIGHT_CALL_GROUPS];
    unsigned filters = count_filters();
    if (filters && answers[calls] / 2 != filters)
        answers[calls] = 2 * filters + survives(calls);
    return !filters || answers[calls] % 2;
}
