#include "os/process.h"

#include <dirent.h>
#include <errno.h>
#include <linux/capability.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "os/procfs.h"
#include "os/task.h"

static long number_after(const char *text, const char *heading)
{
    return strtol(sight_procfs_after(text, heading), NULL, 10);
}

enum {
    FLAGS_FIELD = 9,
    STACK_START_FIELD = 28,
    EXITING = 4,      // PF_EXITING
    FORKED_ONLY = 64, // PF_FORKNOEXEC
};

// `absent` when the process is gone.
static uint64_t stat_number(pid_t pid, int field, uint64_t absent)
{
    struct sight_buffer text = { 0 };
    bool found = sight_procfs_take(sight_procfs_open("%d/stat", pid), &text);
    uint64_t number = strtoull(sight_procfs_stat_field(sight_buffer_string(&text), field), NULL, 10);
    sight_buffer_deinit(&text);
    return found ? number : absent;
}

bool sight_process_facts(pid_t pid, struct sight_process_facts *facts)
{
    struct sight_buffer buffer = { 0 };
    bool found = sight_procfs_take(sight_procfs_open("%d/status", pid), &buffer);
    const char *text = sight_buffer_string(&buffer);
    char state = *sight_procfs_after(text, "\nState:\t");
    // An exiting process drops its memory well before it becomes a zombie. Kernel threads never had any.
    bool exiting = found && !strstr(text, "\nVmSize:") && stat_number(pid, FLAGS_FIELD, EXITING) & EXITING;
    *facts = (struct sight_process_facts){
        .pid = (pid_t)number_after(text, "\nTgid:"),
        .inner_pid = pid,
        .parent = (pid_t)number_after(text, "\nPPid:"),
        .user = (uid_t)number_after(text, "\nUid:"),
        // While another thread calls exec, the first is a zombie for a moment.
        .ended = (state == 'Z' || exiting) && number_after(text, "\nThreads:") <= 1,
    };
    // One id for each namespace, the innermost last.
    for (char *at = (char *)sight_procfs_after(text, "\nNSpid:"); *at == '\t';)
        facts->inner_pid = (pid_t)strtol(at + 1, &at, 10);
    sight_buffer_deinit(&buffer);
    return found && facts->pid;
}

// Each exec puts the stack at a new random address.
uint64_t sight_process_lineage(pid_t pid)
{
    return stat_number(pid, STACK_START_FIELD, 0);
}

uint64_t sight_process_orphan_lineage(const struct sight_process_facts *process)
{
    if (!(stat_number(process->pid, FLAGS_FIELD, 0) & FORKED_ONLY))
        return 0;
    uint64_t lineage = sight_process_lineage(process->pid);
    return lineage == sight_process_lineage(process->parent) ? 0 : lineage;
}

uint64_t sight_process_age_ns(pid_t pid)
{
    uint64_t born_ns = sight_process_birth(pid) * (SIGHT_SECOND / (uint64_t)sysconf(_SC_CLK_TCK));
    uint64_t now_ns = sight_clock_ns(CLOCK_BOOTTIME);
    return SIGHT_EXCESS(now_ns, born_ns);
}

uint64_t sight_process_cpu_ns(pid_t pid)
{
    // What clock_getcpuclockid computes, without the system call with which it checks the pid.
    enum {
        SCHEDULER_CLOCK = 2
    };
    return sight_clock_ns((clockid_t)(~(unsigned)pid << 3 | SCHEDULER_CLOCK));
}

void sight_process_link(pid_t pid, const char *link, char *path, size_t size)
{
    char name[64];
    snprintf(name, sizeof name, "/proc/%d/%s", pid, link);
    ssize_t length = readlink(name, path, size - 1);
    path[length > 0 ? length : 0] = 0;
}

void sight_process_container(pid_t pid, char id[65])
{
    struct sight_buffer text = { 0 };
    sight_procfs_take(sight_procfs_open("%d/cgroup", pid), &text);
    id[0] = 0;
    for (const char *at = sight_buffer_string(&text); *at;) {
        size_t digits = strspn(at, "0123456789abcdef");
        if (digits == 64)
            snprintf(id, 65, "%.64s", at);
        at += SIGHT_MAX(digits, 1);
    }
    sight_buffer_deinit(&text);
}

bool sight_process_shares_memory(pid_t pid, pid_t other)
{
    enum {
        COMPARE_MEMORY = 1 // KCMP_VM
    };
    return syscall(SYS_kcmp, pid, other, COMPARE_MEMORY, 0, 0) == 0;
}

uint64_t sight_ptrace_scope(void)
{
    return sight_procfs_number(sight_procfs_open("sys/kernel/yama/ptrace_scope"), "", 10);
}

bool sight_has_capability(int number)
{
    return sight_procfs_number(sight_procfs_open("self/status"), "\nCapEff:", 16) >> number & 1;
}

bool sight_process_fail_denied(pid_t pid, int cause, struct sight_error *err)
{
    struct sight_process_facts facts;
    sight_process_facts(pid, &facts);
    uint64_t scope = sight_ptrace_scope();
    bool may_trace = sight_has_capability(CAP_SYS_PTRACE);
    const char *reason = "it has changed its user or holds privileges, so only CAP_SYS_PTRACE may read it";
    const char *fix = "Run rbsight with sudo.";
    char owner[64];
    if (scope >= 3) {
        reason = "kernel.yama.ptrace_scope is 3, which forbids it to everyone";
        fix = "Only a reboot lowers that. `rbsight run` profiles from inside, and needs no permission.";
    } else if (may_trace || cause == ENOSYS) {
        reason = "a seccomp filter or a security module (AppArmor, SELinux) forbids it";
        fix = "Run rbsight on the host, or allow ptrace and process_vm_readv in this container's profile.";
    } else if (geteuid() == 0) {
        reason = "root lacks CAP_SYS_PTRACE here";
        fix =
            "Run rbsight on the host, or give the container that capability (docker: --cap-add SYS_PTRACE).";
    } else if (facts.user != geteuid()) {
        snprintf(owner, sizeof owner, "it belongs to another user (uid %u)", (unsigned)facts.user);
        reason = owner;
    } else if (scope > 0) {
        reason = scope == 1 ? "kernel.yama.ptrace_scope is 1, which allows only its ancestors"
                            : "kernel.yama.ptrace_scope is 2, which allows only root";
    }
    sight_fail(err, SIGHT_DENIED, "no permission to read process %d: %s", pid, reason);
    return sight_advise(err, "%s", fix);
}

void sight_program_init(struct sight_program *program, pid_t pid)
{
    *program = (struct sight_program){ pid, sight_process_birth(pid), sight_procfs_open("%d/mem", pid) };
}

void sight_program_deinit(struct sight_program *program)
{
    if (program->memory_fd >= 0)
        close(program->memory_fd);
    program->memory_fd = -1;
}

enum sight_fate sight_program_fate(const struct sight_program *program)
{
    // The file belongs to the address space: address 0 is an error while that lives, and then an end of file.
    char byte;
    if (program->memory_fd >= 0 && pread(program->memory_fd, &byte, 1, 0) != 0)
        return SIGHT_FATE_RUNNING;
    struct sight_process_facts facts;
    if (!sight_process_facts(program->pid, &facts) || facts.ended ||
        sight_process_birth(program->pid) != program->birth)
        return SIGHT_FATE_ENDED;
    if (program->memory_fd < 0)
        return SIGHT_FATE_RUNNING;
    // Without memory, its other threads are still on their way out.
    return sight_process_rss_bytes(program->pid) ? SIGHT_FATE_REPLACED : SIGHT_FATE_RUNNING;
}

static bool list_numbers(int fd, sight_pids *pids)
{
    pids->count = 0;
    DIR *directory = fd < 0 ? NULL : fdopendir(fd);
    if (!directory) {
        if (fd >= 0)
            close(fd);
        return false;
    }
    bool ok = true;
    for (const struct dirent *entry; ok && (entry = readdir(directory));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        ok = !pid || SIGHT_PUSH(pids, pid);
    }
    closedir(directory);
    return ok;
}

bool sight_process_threads(pid_t pid, sight_pids *tids)
{
    return list_numbers(sight_procfs_open("%d/task", pid), tids) && tids->count;
}

void sight_processes_list(sight_pids *pids)
{
    list_numbers(sight_procfs_open("."), pids);
}

static void add_birth(struct sight_births *births, pid_t pid)
{
    struct sight_process_facts facts;
    if (sight_process_facts(pid, &facts) && facts.pid == pid && !facts.ended)
        (void)SIGHT_PUSH(&births->found, facts);
}

void sight_births_update(struct sight_births *births)
{
    enum {
        PROBES_MAX = 1024,
        SCAN_INTERVAL_MS = 100
    };
    births->found.count = 0;
    // Pids are handed out in order. Each is tried twice, since it shows in /proc a moment after that.
    pid_t last = (pid_t)sight_procfs_number(sight_procfs_open("sys/kernel/ns_last_pid"), "", 10);
    if (births->from && last >= births->to && last - births->from <= PROBES_MAX) {
        for (pid_t pid = births->from + 1; pid <= last; pid++)
            add_birth(births, pid);
        births->from = births->to;
        births->to = last;
        return;
    }
    uint64_t now_ns = sight_now_ns();
    if (births->scanned_ns && now_ns - births->scanned_ns < SCAN_INTERVAL_MS * SIGHT_MS)
        return;
    sight_pids pids = { 0 };
    sight_processes_list(&pids);
    SIGHT_EACH (pid, &pids)
        add_birth(births, *pid);
    SIGHT_FREE(&pids);
    births->scanned_ns = now_ns;
    births->from = births->to = last;
}

void sight_births_deinit(struct sight_births *births)
{
    SIGHT_FREE(&births->found);
}
