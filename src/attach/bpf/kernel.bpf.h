// The few kernel structs that the programs read. The loader finds the real offsets in the kernel's BTF.
#pragma once

#include <linux/bpf.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
#include <stdbool.h>

#include "attach/bpf/shared.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct ns_common {
    unsigned inum;
};
struct pid_namespace {
    struct ns_common ns;
};
struct upid {
    int nr;
    struct pid_namespace *ns;
};
struct pid {
    unsigned level;
    struct upid numbers[1];
};
struct sched_entity {
    __u64 sum_exec_runtime;
};
typedef struct {
    int counter;
} atomic_t;
struct signal_struct {
    atomic_t live;
};
struct thread_struct {
    unsigned long fsbase; // x86-64
    struct {
        unsigned long tp_value; // aarch64
    } uw;
};
struct task_struct {
    unsigned __state, flags;
    unsigned long jobctl;
    int pid, tgid;
    struct sched_entity se;
    struct task_struct *group_leader;
    struct pid *thread_pid;
    struct signal_struct *signal;
    struct thread_struct thread;
};
#pragma clang attribute pop

#ifdef __TARGET_ARCH_arm64
#define THREAD_POINTER(task) ((task)->thread.uw.tp_value)
#define REGISTER_WORDS 34
#define LINK_SLOT 30
#define SP_SLOT 31
#define PC_SLOT 32
#else
#define THREAD_POINTER(task) ((task)->thread.fsbase)
#define REGISTER_WORDS 21
#define SP_SLOT 19
#define PC_SLOT 16
#endif

enum {
    TASK_STOPPED_OR_TRACED = 0x4 | 0x8,
    TASK_DEAD = 0x80,
    JOBCTL_TRAP_FREEZE = 1 << 23,
    PF_EXITING = 0x4,
    NAMESPACE_DEPTH = 6,
};

// The kernel lends the helpers that read memory only to programs under a licence that fits its own.
char sight_license[] SEC("license") = "Dual MIT/GPL";
const volatile struct sight_bpf_settings settings = { 0 };

// Keeps the compiler from reasoning a bounds check away from under the verifier.
#define OPAQUE(value) asm volatile("" : "+r"(value))

static __noinline __u32 number_in_namespace(struct pid *pid)
{
    unsigned level = BPF_CORE_READ(pid, level);
    char *numbers = (char *)pid + bpf_core_field_offset(pid->numbers);
    for (unsigned i = 1; i < NAMESPACE_DEPTH && i <= level; i++) {
        struct upid *number = (struct upid *)(numbers + i * bpf_core_type_size(struct upid));
        if (BPF_CORE_READ(number, ns, ns.inum) == settings.pid_namespace)
            return BPF_CORE_READ(number, nr);
    }
    return 0;
}

// These two give the ids that the loader knows, and 0 for a task outside its namespace.
static __always_inline __u32 visible_pid(struct task_struct *task)
{
    return settings.pid_namespace ? number_in_namespace(BPF_CORE_READ(task, group_leader, thread_pid))
                                  : task->tgid;
}

static __always_inline __u32 visible_tid(struct task_struct *task)
{
    return settings.pid_namespace ? number_in_namespace(BPF_CORE_READ(task, thread_pid)) : task->pid;
}
