#include "os/pause.h"

#include <elf.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "os/procfs.h"

static long status_number(pid_t tid, const char *heading)
{
    return (long)sight_procfs_number(sight_procfs_open("%d/status", tid), heading, 10);
}

static bool fail_ended(pid_t tid, struct sight_error *err)
{
    return sight_fail(err, SIGHT_NOT_FOUND, "thread %d has ended", tid);
}

static bool fail_seize(pid_t tid, struct sight_error *err)
{
    int cause = errno;
    long tracer = status_number(tid, "\nTracerPid:");
    if (tracer) {
        sight_fail(err, SIGHT_DENIED, "cannot pause thread %d: process %ld is tracing it", tid, tracer);
        return sight_advise(err, "Detach that debugger, or do without pausing.");
    }
    // An exiting thread refuses with EPERM.
    if (cause == ESRCH || !status_number(tid, "\nVmSize:"))
        return fail_ended(tid, err);
    errno = cause;
    return sight_fail_errno(err, "cannot pause thread %d", tid);
}

// False when the thread is no longer ours to stop.
static bool interrupt(struct sight_pause *pause)
{
    if (ptrace(PTRACE_INTERRUPT, pause->tid, NULL, NULL) == 0)
        return true;
    // A thread that calls exec takes over the id of its process, and is still traced.
    pause->tid = pause->pid;
    return ptrace(PTRACE_INTERRUPT, pause->tid, NULL, NULL) == 0;
}

// It makes no blocking wait, since nothing ends one for an id that an exec has taken from its thread.
static bool await_stop(struct sight_pause *pause)
{
    static const struct timespec patience = { .tv_nsec = SIGHT_MS };
    sigset_t news;
    sigemptyset(&news);
    sigaddset(&news, SIGCHLD);
    siginfo_t info = { 0 };
    for (;; sigtimedwait(&news, NULL, &patience)) {
        if (!interrupt(pause))
            return false;
        if (waitid(P_PID, (id_t)pause->tid, &info, WEXITED | WSTOPPED | WNOHANG | WNOWAIT | __WALL) == 0 &&
            info.si_pid)
            break;
    }
    if (info.si_code == CLD_TRAPPED) {
        // A stop without an event in its high bits stands for a signal, which the thread must still get.
        pause->signal = info.si_status >> 8 ? 0 : info.si_status;
        return true;
    }
    // A dead thread waits for its tracer, but our own child's status is for whoever launched it.
    if (pause->tid != pause->pid || status_number(pause->tid, "\nPPid:") != getpid())
        waitpid(pause->tid, NULL, __WALL | WNOHANG);
    return false;
}

bool sight_pause_thread(struct sight_pause *pause, pid_t pid, pid_t tid, struct sight_error *err)
{
    *pause = (struct sight_pause){ .pid = pid, .tid = tid };
    // Were Ctrl-Z to stop us now, the thread would stay stopped with us.
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGTSTP);
    sigaddset(&blocked, SIGTTIN);
    sigaddset(&blocked, SIGTTOU);
    sigaddset(&blocked, SIGCHLD); // for await_stop
    pthread_sigmask(SIG_BLOCK, &blocked, &pause->mask);
    if (ptrace(PTRACE_SEIZE, tid, NULL, NULL) != 0) {
        fail_seize(tid, err);
    } else {
        if (await_stop(pause))
            return true;
        fail_ended(tid, err);
    }
    pthread_sigmask(SIG_SETMASK, &pause->mask, NULL);
    return false;
}

bool sight_pause_registers(const struct sight_pause *pause, struct sight_task_registers *registers)
{
    uint64_t set[64];
    struct iovec into = { set, sizeof set };
    return ptrace(PTRACE_GETREGSET, pause->tid, (void *)NT_PRSTATUS, &into) == 0 &&
           sight_task_registers_decode(registers, set, into.iov_len);
}

void sight_pause_resume(struct sight_pause *pause)
{
    // Only a kill takes a thread out of its stop.
    while (ptrace(PTRACE_DETACH, pause->tid, NULL, (void *)(intptr_t)pause->signal) != 0 && await_stop(pause))
        continue;
    pthread_sigmask(SIG_SETMASK, &pause->mask, NULL);
}

bool sight_blocked_registers(pid_t pid, pid_t tid, struct sight_task_registers *registers)
{
    struct sight_buffer text = { 0 };
    sight_procfs_take(sight_procfs_open("%d/task/%d/syscall", pid, tid), &text);
    // "running", or a system call with its arguments, then sp and pc.
    uint64_t sp = 0;
    uint64_t pc = 0;
    for (const char *at = sight_buffer_string(&text); (at = strchr(at, ' ')); at++) {
        sp = pc;
        pc = strtoull(at, NULL, 16);
    }
    sight_buffer_deinit(&text);
    sight_task_registers_init(registers, pc, sp);
    return pc && sp;
}
