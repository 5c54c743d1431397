#include "os/helper/helper.h"

#include <dlfcn.h>
#include <errno.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "os/helper/keeper.h"

// It lies beside the extension in an installed gem, and two directories above it in a checkout.
void sight_helper_find_executable(char path[PATH_MAX])
{
    Dl_info code;
    const char *suffix =
        dladdr((void *)sight_helper_run, &code) && code.dli_fname ? strrchr(code.dli_fname, '.') : NULL;
    if (!suffix || strcmp(suffix, ".so") != 0) {
        (void)snprintf(path, PATH_MAX, "/proc/self/exe");
        return;
    }
    char extension[PATH_MAX];
    (void)snprintf(extension, sizeof extension, "%s", code.dli_fname);
    char *directory = dirname(extension);
    bool in_checkout = strcmp(basename(directory), "rbsight") == 0;
    (void)snprintf(path, PATH_MAX, "%s/rbsight", in_checkout ? dirname(dirname(directory)) : directory);
}

static uint64_t nanoseconds(struct timeval time)
{
    return (uint64_t)time.tv_sec * SIGHT_SECOND + (uint64_t)time.tv_usec * SIGHT_US;
}

static bool judge(const struct sight_keeper *keeper, int keeper_status, struct sight_error *err)
{
    errno = keeper->start_errno;
    if (errno)
        return sight_fail_errno(err, "cannot start %s", keeper->job->executable);
    if (keeper->out_of_time)
        return sight_fail(err, SIGHT_SYSTEM, "the time ran out");
    int status = keeper_status ? keeper_status : keeper->status;
    if (WIFSIGNALED(status))
        return sight_fail(err, SIGHT_SYSTEM, "rbsight's helper process died of signal %d%s", WTERMSIG(status),
                          WTERMSIG(status) == SIGSYS ? ", for a system call that a seccomp filter forbids"
                                                     : "");
    return !status || sight_fail(err, SIGHT_SYSTEM, "rbsight's helper process failed with status %d",
                                 WEXITSTATUS(status));
}

bool sight_helper_run(struct sight_helper_job *job, struct sight_error *err)
{
    struct sight_keeper *keeper = calloc(1, sizeof *keeper);
    if (!keeper)
        return sight_fail_memory(err);
    keeper->job = job;
    pid_t pid = sight_keeper_start(keeper);
    if (pid < 0)
        keeper->start_errno = errno;
    int status = 0;
    // Whatever goes wrong, the keeper's memory must outlive it.
    while (pid > 0 && waitpid(pid, &status, __WCLONE) < 0 && errno != ECHILD)
        nanosleep(&(struct timespec){ .tv_nsec = 10 * SIGHT_MS }, NULL);
    job->cpu_ns = nanoseconds(keeper->usage.ru_utime) + nanoseconds(keeper->usage.ru_stime);
    bool done = judge(keeper, status, err);
    free(keeper);
    return done;
}

void sight_helper_reply(const void *reply, size_t size)
{
    send(SIGHT_HELPER_CHANNEL, reply, size, MSG_NOSIGNAL);
}
