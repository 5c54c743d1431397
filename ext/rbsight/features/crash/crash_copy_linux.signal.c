// The frozen copy of a crashed process: it starts the reporter, and serves it as os/frozen.h says.
// It makes system calls directly, since libc's wrappers may take locks or act on a pending cancellation.
#include "features/crash/crash.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    STACK_BYTES = 32 << 10,
    CLOSE_RANGE = 436, // of Linux 5.9, on every architecture
    DESCRIPTORS_CLOSED_ONE_BY_ONE = 1024,
    REPORTER_END = STDIN_FILENO,
    OWN_END = STDOUT_FILENO,
};

struct job {
    const struct sight_crash *crash;
    const struct sight_crash_setup *setup;
};

static _Alignas(16) char copy_stack[STACK_BYTES], reporter_stack[STACK_BYTES];

static int start_reporter(void *data)
{
    static const char complaint[] = "rbsight: no crash report: cannot start the rbsight executable\n";
    const struct sight_crash_setup *setup = data;
    syscall(SYS_close, OWN_END);
    syscall(SYS_execve, setup->executable, (char *[]){ "rbsight", SIGHT_CRASH_ARGUMENT, NULL },
            setup->environment);
    syscall(SYS_write, STDERR_FILENO, complaint, sizeof complaint - 1);
    return 1;
}

// The kernel does the reading, so that a bad address is an error and no fault.
static bool send_bytes(uintptr_t address, size_t size)
{
    return syscall(SYS_sendto, OWN_END, address, size, MSG_NOSIGNAL, NULL, 0) >= 0;
}

static void send_nothing(void)
{
    send_bytes((uintptr_t) "", 1);
}

static void send_mappings(void)
{
    char piece[SIGHT_FROZEN_PAGE_BYTES];
    long fd = syscall(SYS_openat, AT_FDCWD, "/proc/self/maps", O_RDONLY);
    long size;
    while ((size = syscall(SYS_read, fd, piece, sizeof piece)) > 0 &&
           send_bytes((uintptr_t)piece, (size_t)size))
        continue;
    send_nothing();
}

static void close_all_but_stderr(void)
{
    syscall(SYS_close, STDIN_FILENO);
    syscall(SYS_close, STDOUT_FILENO);
    if (syscall(CLOSE_RANGE, STDERR_FILENO + 1, ~0U, 0) == 0)
        return;
    for (int fd = STDERR_FILENO + 1; fd < DESCRIPTORS_CLOSED_ONE_BY_ONE; fd++)
        syscall(SYS_close, fd);
}

static int serve(void *data)
{
    const struct job *job = data;
    int ends[2]; // the two lowest
    close_all_but_stderr();
    if (syscall(SYS_socketpair, AF_UNIX, SOCK_SEQPACKET, 0, ends) != 0)
        return 1;
    int reporter = clone(start_reporter, reporter_stack + STACK_BYTES, CLONE_VM | CLONE_VFORK | SIGCHLD,
                         (void *)job->setup);
    syscall(SYS_close, REPORTER_END);
    send_bytes((uintptr_t)job->crash, sizeof *job->crash);
    send_mappings();
    for (sight_addr page; syscall(SYS_read, OWN_END, &page, sizeof page) == sizeof page;) {
        if (!send_bytes(page, SIGHT_FROZEN_PAGE_BYTES))
            send_nothing();
    }
    syscall(SYS_wait4, reporter, NULL, __WALL, NULL);
    return 0;
}

pid_t sight_crash_freeze(const struct sight_crash *crash, const struct sight_crash_setup *setup)
{
    return clone(serve, copy_stack + STACK_BYTES, 0, &(struct job){ crash, setup });
}
