// The keeper runs on the thread-local storage of the thread that waits for it. So it makes system calls
// directly, and only old ones, which a seccomp filter that lets Ruby start a command will know.
#include "os/helper/keeper.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/array.h"
#include "base/clock.h"
#include "os/helper/descriptors.h"

enum {
    LOOK_INTERVAL_MS = 25,
    OWN_END = SIGHT_HELPER_CHANNEL + 1,
};

static bool follow_parent(pid_t parent)
{
    syscall(SYS_prctl, PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
    return syscall(SYS_getppid) == parent;
}

// The standard three lead nowhere, and the channel's ends come next.
static bool open_descriptors(void)
{
    for (int fd = 0; fd < SIGHT_HELPER_CHANNEL; fd++) {
        if (syscall(SYS_openat, AT_FDCWD, "/dev/null", O_RDWR) < 0 &&
            syscall(SYS_openat, AT_FDCWD, "/", O_PATH) < 0)
            return false;
    }
    int ends[2];
    return syscall(SYS_socketpair, AF_UNIX, SOCK_SEQPACKET, 0, ends) == 0;
}

static int become_helper(void *data)
{
    struct sight_keeper *keeper = data;
    syscall(SYS_close, OWN_END);
    if (follow_parent(keeper->self))
        syscall(SYS_execve, keeper->job->executable, keeper->job->arguments, keeper->job->environment);
    keeper->start_errno = errno;
    return 1;
}

// Until the helper has ended, or must. A parent that has dropped its privileges cannot send the signal of its
// death.
static bool take_replies(struct sight_keeper *keeper)
{
    const struct sight_helper_job *job = keeper->job;
    while (syscall(SYS_getppid) == keeper->parent) {
        struct timespec pause = sight_timespec(LOOK_INTERVAL_MS * SIGHT_MS);
        if (syscall(SYS_ppoll, &(struct pollfd){ .fd = OWN_END, .events = POLLIN }, 1, &pause, NULL, 0) > 0 &&
            syscall(SYS_read, OWN_END, job->reply ? job->reply : keeper->helper_stack,
                    SIGHT_MAX(job->reply_size, 1U)) <= 0)
            return true;
        keeper->out_of_time = job->deadline_ns && *job->deadline_ns && sight_now_ns() > *job->deadline_ns;
        if (keeper->out_of_time)
            break;
    }
    return false;
}

static int keep(void *data)
{
    struct sight_keeper *keeper = data;
    if (!follow_parent(keeper->parent))
        return 0;
    sight_descriptors_close_all();
    keeper->self = (pid_t)syscall(SYS_getpid);
    // A core would hold the credentials of a push.
    syscall(SYS_prlimit64, 0, RLIMIT_CORE, (uint64_t[2]){ 0 }, NULL);
    // The program may ignore SIGCHLD, which would discard the helper's status. All zeros is SIG_DFL.
    syscall(SYS_rt_sigaction, SIGCHLD, (uint64_t[4]){ 0 }, NULL, sizeof(uint64_t));
    pid_t helper = open_descriptors()
                       ? clone(become_helper, keeper->helper_stack + sizeof keeper->helper_stack,
                               CLONE_VM | CLONE_VFORK | SIGCHLD, keeper)
                       : -1;
    if (helper < 0) {
        keeper->start_errno = errno;
        return 0;
    }
    syscall(SYS_close, SIGHT_HELPER_CHANNEL);
    if (!take_replies(keeper))
        syscall(SYS_kill, helper, SIGKILL);
    syscall(SYS_wait4, helper, &keeper->status, 0, &keeper->usage);
    return 0;
}

pid_t sight_keeper_start(struct sight_keeper *keeper)
{
    keeper->parent = (pid_t)syscall(SYS_getpid);
    return clone(keep, keeper->stack + sizeof keeper->stack, CLONE_VM, keeper);
}
