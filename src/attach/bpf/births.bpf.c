// Reports the pid of each process that is forked or calls exec, within the agent's scope.
#include "attach/bpf/kernel.bpf.h"

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 1 << 17);
} births SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_CGROUP_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u32);
} cgroup SEC(".maps");

// The processes that were asked for by pid, and their descendants.
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, SIGHT_BPF_THREADS);
    __type(key, __u32);
    __type(value, __u8);
} family SEC(".maps");

static __always_inline bool is_of_family(__u32 pid)
{
    return pid && (!settings.by_family || bpf_map_lookup_elem(&family, &pid));
}

static __always_inline void report(__u32 pid)
{
    if (!settings.by_cgroup || bpf_current_task_under_cgroup(&cgroup, 0) == 1)
        bpf_ringbuf_output(&births, &pid, sizeof pid, BPF_RB_NO_WAKEUP);
}

SEC("tp_btf/sched_process_fork")
int rbsight_fork(__u64 *arguments)
{
    struct task_struct *child = (struct task_struct *)arguments[1];
    if (child->pid != child->tgid || !is_of_family(visible_pid((struct task_struct *)arguments[0])))
        return 0;
    __u32 pid = visible_pid(child);
    __u8 present = 1;
    if (settings.by_family)
        bpf_map_update_elem(&family, &pid, &present, BPF_ANY);
    report(pid);
    return 0;
}

SEC("tp_btf/sched_process_exec")
int rbsight_exec(__u64 *arguments)
{
    __u32 pid = visible_pid((struct task_struct *)arguments[0]);
    if (is_of_family(pid))
        report(pid);
    return 0;
}

SEC("tp_btf/sched_process_exit")
int rbsight_leave(__u64 *arguments)
{
    struct task_struct *task = (struct task_struct *)arguments[0];
    if (settings.by_family && !task->signal->live.counter) {
        __u32 pid = visible_pid(task);
        bpf_map_delete_elem(&family, &pid);
    }
    return 0;
}
