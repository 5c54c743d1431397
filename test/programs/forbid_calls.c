// forbid_calls errno|kill|trap NAME[,NAME...] COMMAND...: runs the command under a seccomp filter.
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/array.h"

static const struct {
    const char *name;
    unsigned number;
} calls[] = {
    { "process_vm_readv", SYS_process_vm_readv }, { "timer_create", SYS_timer_create },
    { "timer_settime", SYS_timer_settime },       { "sched_setattr", SYS_sched_setattr },
    { "memfd_create", SYS_memfd_create },         { "mount", SYS_mount },
};

int main(int argc, char **argv)
{
    if (argc < 4)
        return 2;
    unsigned verdict = strcmp(argv[1], "kill") == 0   ? SECCOMP_RET_KILL_PROCESS
                       : strcmp(argv[1], "trap") == 0 ? SECCOMP_RET_TRAP
                                                      : SECCOMP_RET_ERRNO | EPERM;
    struct sock_filter steps[2 * SIGHT_COUNT(calls) + 2] = { BPF_STMT(BPF_LD | BPF_W | BPF_ABS,
                                                                      offsetof(struct seccomp_data, nr)) };
    unsigned short count = 1;
    for (size_t i = 0; i < SIGHT_COUNT(calls); i++) {
        if (!strstr(argv[2], calls[i].name))
            continue;
        steps[count++] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, calls[i].number, 0, 1);
        steps[count++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, verdict);
    }
    steps[count++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ count, steps }) == 0)
        execvp(argv[3], argv + 3);
    perror("forbid_calls");
    return 1;
}
