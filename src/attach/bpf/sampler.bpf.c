// Samples Ruby threads in the kernel: those that run at each tick of a CPU clock, and those that wait from
// the scheduler's switches.
//
// There are no locks. Ticks and switches run with interrupts off, so each CPU needs one scratch area. A
// thread's rows in `tasks` and `waits` are written only while it is the current task or is being switched to,
// except for `queued_ns`, which whoever wakes it writes while it is on no CPU. The loader may copy a row of
// `waits` while it changes, and so copies it twice.
#include "attach/bpf/frames.bpf.h"

enum {
    STATUS_MASK = 3,
    NIL_MAX = 8, // Qnil is 8 before Ruby 3.2, and 4 from then on
    BUSY_INTERVALS = 8,
    LISTED_THREADS_MAX = 256,
};

// A native thread of a sampled process.
struct task {
    struct sight_bpf_key key; // the Ruby thread last seen on it
    __u64 waiter;             // the Ruby thread that last waited on it
    __u64 object, bound_ns, new_ns;
    __u64 woke_ns;    // after its last wait
    __u64 counted_ns; // up to when its time awake is in `awake_ns`
    __u64 ticked_ns;
    __u64 awake_ns;   // since its last tick
    __u64 runtime_ns; // the scheduler's count at that tick; 0 before the first
    __u64 owed_ns;    // short waits that no sample stands for yet
    __u64 queued_ns;  // since when it has been ready for a CPU; 0 while it runs or sleeps
    __u64 starved_ns; // the part of `awake_ns` in which it was
    __u32 tid;
    bool blocked, saved;
    bool sampled, ended; // the Ruby thread, since it was bound
};

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, SIGHT_BPF_PROCESSES);
    __type(key, __u32);
    __type(value, struct sight_bpf_process);
} processes SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, SIGHT_BPF_THREADS);
    __type(key, __u32);
    __type(value, struct task);
} tasks SEC(".maps");

// Each Ruby thread's latest wait. Only its end tells whether it is worth a place in the ring.
// The loader sizes the values of this map and the next, which have a machine stack only when that is wanted.
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, SIGHT_BPF_THREADS);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(key_size, sizeof(struct sight_bpf_key));
    __uint(value_size, sizeof(struct sight_bpf_sample));
} waits SEC(".maps");

// By CPU. A per-CPU map's values cannot be this large.
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct sight_bpf_sample));
} scratch SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct walk);
} walks SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
} ring SEC(".maps");

// ---- Which Ruby thread this is

// Under M:N, and in Ruby's cache of native threads, a native thread can keep the context of another.
__noinline int runs_here(const struct sight_bpf_process *ruby, __u64 thread, __u64 thread_pointer)
{
    if (!ruby || !thread || read_word(thread, ruby->thread.vm) != ruby->vm)
        return false;
    __u64 native = ruby->thread.native >= 0 ? read_word(thread, ruby->thread.native) : thread;
    // A pthread_t is the thread pointer on x86-64, and a struct just below it on aarch64.
    return thread_pointer - read_word(native, ruby->thread.pthread) < SIGHT_BPF_PAGE_BYTES;
}

// Before Ruby 3.0 the context is a global, which names only the GVL's holder.
__noinline __u64 search_threads(const struct sight_bpf_process *ruby, __u64 thread_pointer)
{
    if (!ruby)
        return 0;
    __u64 head = ruby->vm + ruby->ractor.threads;
    __u64 node = read_word(head, 0);
    for (int i = 0; i < LISTED_THREADS_MAX && node && node != head; i++, node = read_word(node, 0)) {
        if (runs_here(ruby, node - ruby->thread.node, thread_pointer))
            return node - ruby->thread.node;
    }
    return 0;
}

static __always_inline __s32 read_status(const struct sight_bpf_process *ruby, __u64 thread)
{
    __u32 bit = ruby->thread.status_bit;
    return read_word(thread, bit / 8) >> bit % 8 & STATUS_MASK;
}

static __always_inline __u64 find_thread(const struct sight_bpf_process *ruby, __u64 last,
                                         __u64 thread_pointer)
{
    __u64 slot = ruby->ec_global;
    if (!slot && ruby->tls_entry)
        slot = read_word(read_word(thread_pointer + ruby->tls_vector, 0), ruby->tls_entry) + ruby->tls_offset;
    else if (!slot)
        slot = thread_pointer + ruby->tls_offset;
    __u64 thread = read_word(read_word(slot, 0), ruby->ec.thread);
    if (runs_here(ruby, thread, thread_pointer))
        return thread;
    if (!ruby->ec_global)
        return 0;
    return runs_here(ruby, last, thread_pointer) && read_status(ruby, last) != ruby->thread.killed
               ? last
               : search_threads(ruby, thread_pointer);
}

static __always_inline void drop_wait(const struct task *task, __u32 kernel_tid)
{
    struct sight_bpf_key key = { task->key.cookie, task->waiter };
    const struct sight_bpf_sample *wait = bpf_map_lookup_elem(&waits, &key);
    if (wait && wait->kernel_tid == kernel_tid)
        bpf_map_delete_elem(&waits, &key);
}

static __always_inline struct sight_bpf_process *find_process(struct task_struct *kernel_task)
{
    __u32 pid = visible_pid(kernel_task);
    return bpf_map_lookup_elem(&processes, &pid);
}

static __always_inline struct task *find_task(struct task_struct *kernel_task, struct sight_bpf_process *ruby,
                                              __u64 woke_ns)
{
    __u32 kernel_tid = kernel_task->pid;
    struct task *task = bpf_map_lookup_elem(&tasks, &kernel_tid);
    if (task && task->key.cookie == ruby->cookie)
        return task;
    // Half an interval is owed at first, so that what is left at the end rounds either way.
    struct task fresh = { .key.cookie = ruby->cookie,
                          .woke_ns = woke_ns,
                          .counted_ns = bpf_ktime_get_ns(),
                          .owed_ns = settings.interval_ns / 2,
                          .tid = visible_tid(kernel_task) };
    if (bpf_map_update_elem(&tasks, &kernel_tid, &fresh, BPF_ANY))
        __sync_fetch_and_add(&ruby->lost, 1);
    return bpf_map_lookup_elem(&tasks, &kernel_tid);
}

// False when the current task runs no Ruby thread.
static __always_inline bool bind_thread(struct task *task, const struct sight_bpf_process *ruby,
                                        struct task_struct *current)
{
    __u64 thread = find_thread(ruby, task->key.thread, THREAD_POINTER(current));
    bool killed = task->key.thread && read_status(ruby, task->key.thread) == ruby->thread.killed;
    task->ended |= killed;
    if (!thread)
        return false;
    __u64 object = read_word(thread, ruby->thread.self);
    if (thread != task->key.thread || object != task->object || (task->ended && !killed)) {
        // A native thread goes on from one Ruby thread to the next without a switch under M:N.
        task->bound_ns = task->key.thread ? task->counted_ns : task->woke_ns;
        task->key.thread = thread;
        task->object = object;
        task->awake_ns = task->starved_ns = task->runtime_ns = task->new_ns = 0;
        task->sampled = task->ended = false;
    }
    return true;
}

// ---- What it does

static __always_inline __u64 read_ractor(const struct sight_bpf_process *ruby, __u64 thread)
{
    return ruby->thread.ractor >= 0 ? read_word(thread, ruby->thread.ractor) : ruby->vm;
}

__noinline int read_standing(const struct sight_bpf_process *ruby, __u64 thread)
{
    if (!ruby)
        return SIGHT_BPF_RELEASED;
    __u64 ractor = read_ractor(ruby, thread);
    if (read_word(ractor, ruby->ractor.holder) == thread &&
        (ruby->ractor.held < 0 || read_word(ractor, ruby->ractor.held)))
        return read_word(read_word(ractor, ruby->ractor.objspace) + ruby->gc_flags, 0) >> ruby->gc_bit & 1
                   ? SIGHT_BPF_COLLECTING
                   : SIGHT_BPF_HOLDING;
    // One that was made to yield still calls itself runnable. One back from a call has just joined the queue.
    if (read_status(ruby, thread) == ruby->thread.runnable ||
        (ruby->ractor.ready >= 0 &&
         read_word(ractor, ruby->ractor.ready + WORD) == thread + ruby->thread.ready_node))
        return SIGHT_BPF_QUEUED;
    return SIGHT_BPF_RELEASED;
}

// Ruby can move a sleeping thread into the GVL's queue without waking it, which no switch would show.
__noinline int copy_waiters(const struct sight_bpf_process *ruby, struct sight_bpf_sample *sample)
{
    if (!ruby || !sample || ruby->ractor.ready < 0)
        return 0;
    __u64 head = read_ractor(ruby, sample->key.thread) + ruby->ractor.ready;
    __u64 node = read_word(head, 0);
    for (int i = 0; i < SIGHT_BPF_WAITERS && node && node != head; i++, node = read_word(node, 0)) {
        sample->waiters[i] = node - ruby->thread.ready_node;
        sample->waiter_count = i + 1;
    }
    return 0;
}

// By the time that the loader could read it, the thread may be gone and another in its place.
// rb_thread_setname makes sure that the text ends in a NUL.
__noinline int copy_name(const struct sight_bpf_process *ruby, struct sight_bpf_sample *sample)
{
    if (!ruby || !sample)
        return 0;
    sample->name[0] = 0;
    __u64 string = read_word(sample->key.thread, ruby->thread.name);
    if (string <= NIL_MAX)
        return 0;
    __u64 text = read_word(string, 0) & ruby->string.on_heap ? read_word(string, ruby->string.pointer)
                                                             : string + ruby->string.embedded;
    bpf_probe_read_user_str(sample->name, sizeof sample->name, (void *)text);
    return 0;
}

static __always_inline bool take_sample(void *context, struct sight_bpf_sample *sample, struct task *task,
                                        const struct sight_bpf_process *ruby)
{
    __u32 first = 0;
    struct walk *walk = bpf_map_lookup_elem(&walks, &first);
    if (!walk)
        return false;
    __u64 thread = task->key.thread;
    walk->process = *ruby;
    if (!copy_frames(walk, sample, read_word(thread, ruby->thread.ec)))
        return false;
    sample->key = task->key;
    sample->object = task->object;
    sample->bound_ns = task->bound_ns;
    sample->tid = task->tid;
    sample->ractor = read_ractor(ruby, thread);
    copy_name(ruby, sample);
    sample->mutex = read_word(thread, ruby->thread.locking_mutex);
    sample->standing = read_standing(ruby, thread);
    // A new thread waits for the GVL before rbsight_start hears of it.
    if (!task->sampled && !sample->depth && !sample->unreadable && sample->standing == SIGHT_BPF_QUEUED)
        task->new_ns = bpf_ktime_get_ns();
    task->sampled = true;
    sample->new_ns = task->new_ns;
    sample->waiter_count = 0;
    copy_machine_leaf(&sample->leaf);
    if (settings.native)
        copy_machine_stack(context, &((struct sight_bpf_native_sample *)sample)->machine);
    return true;
}

static __always_inline __u64 wakeup_flag(void)
{
    bool hurry = bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA) > settings.hurry_bytes;
    return hurry ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP;
}

static __always_inline void send(struct sight_bpf_sample *sample, struct sight_bpf_process *ruby)
{
    __u64 size = __builtin_offsetof(struct sight_bpf_sample, frames) + sample->depth * sizeof *sample->frames;
    OPAQUE(size);
    if (settings.native)
        size = sizeof(struct sight_bpf_native_sample);
    else if (size > sizeof *sample)
        return;
    if (bpf_ringbuf_output(&ring, sample, size, wakeup_flag()))
        __sync_fetch_and_add(&ruby->lost, 1);
}

static __always_inline struct sight_bpf_sample *find_scratch(void)
{
    __u32 cpu = bpf_get_smp_processor_id();
    return bpf_map_lookup_elem(&scratch, &cpu);
}

SEC("perf_event")
int rbsight_tick(void *context)
{
    struct task_struct *current = bpf_get_current_task_btf();
    // rbsight_exit may have run already, and nothing would remove a new entry.
    struct sight_bpf_process *ruby = current->flags & PF_EXITING ? NULL : find_process(current);
    struct task *task = ruby ? find_task(current, ruby, 0) : NULL;
    struct sight_bpf_sample *sample = task ? find_scratch() : NULL;
    if (!sample || !bind_thread(task, ruby, current) || !take_sample(context, sample, task, ruby))
        return 0;
    if (settings.off_cpu && sample->standing >= SIGHT_BPF_HOLDING)
        copy_waiters(ruby, sample);
    __u64 now_ns = bpf_ktime_get_ns();
    __u64 runtime_ns = current->se.sum_exec_runtime;
    __u64 awake_ns = settings.off_cpu ? task->awake_ns + now_ns - task->counted_ns : 0;
    // A thread's first tick stands for a whole interval, which makes up for the short ones that get none.
    sample->cpu_ns = task->runtime_ns ? runtime_ns - task->runtime_ns : settings.interval_ns;
    sample->wall_ns = awake_ns && (task->runtime_ns || awake_ns > sample->cpu_ns) ? awake_ns : sample->cpu_ns;
    sample->starved_ns = task->starved_ns;
    sample->from_ns = task->counted_ns;
    sample->until_ns = task->counted_ns = task->ticked_ns = now_ns;
    sample->is_wait = false;
    sample->interrupted = true;
    task->awake_ns = task->starved_ns = 0;
    task->runtime_ns = runtime_ns;
    send(sample, ruby);
    return 0;
}

// ---- Starts

// After a GC, a new thread can have the rb_thread_t, the Thread and the native thread of an ended one, and
// Ruby gives it no serial number. But thread.c, thread_do_start, names the native thread just before the
// first frame is pushed. A tick can interrupt this program, so it keeps out of the scratch areas.
SEC("tp_btf/task_rename")
int rbsight_start(__u64 *arguments)
{
    struct task_struct *current = bpf_get_current_task_btf();
    if (((struct task_struct *)arguments[0])->pid != current->pid)
        return 0;
    struct sight_bpf_process *ruby = find_process(current);
    struct task *task = ruby ? find_task(current, ruby, 0) : NULL;
    __u64 thread = task ? find_thread(ruby, task->key.thread, THREAD_POINTER(current)) : 0;
    if (!thread)
        return 0;
    __u64 ec = read_word(thread, ruby->thread.ec);
    __u64 stack_end = read_word(ec, ruby->ec.vm_stack) + read_word(ec, ruby->ec.vm_stack_size) * WORD;
    // Anything above the dummy frame is a call, such as Thread#name=.
    if (read_word(ec, ruby->ec.cfp) + ruby->frame.size != stack_end)
        return 0;
    task->ended = true;
    if (!bind_thread(task, ruby, current))
        return 0;
    struct sight_bpf_start start = { task->key, bpf_ktime_get_ns() };
    task->new_ns = start.time_ns;
    // It is no sample, and is not counted when lost: those that follow on this native thread say the same.
    bpf_ringbuf_output(&ring, &start, sizeof start, wakeup_flag());
    return 0;
}

// ---- Waits

// A busy thread's wait for a CPU goes to its next tick. One that gets few ticks would lose that time.
static __always_inline void begin_wait(void *context, struct task_struct *current, bool preempted)
{
    struct sight_bpf_process *ruby = find_process(current);
    struct task *task = ruby ? find_task(current, ruby, 0) : NULL;
    if (!task)
        return;
    __u64 now_ns = bpf_ktime_get_ns();
    task->queued_ns = preempted ? now_ns : 0;
    if (preempted && now_ns - task->ticked_ns < BUSY_INTERVALS * settings.interval_ns)
        return;
    bool bound = bind_thread(task, ruby, current);
    task->awake_ns += now_ns - task->counted_ns;
    task->blocked = true;
    if (!bound)
        return;
    // Here, and not when the thread is bound: before Linux 6.1 a tick may not touch `waits`.
    if (task->waiter != task->key.thread)
        drop_wait(task, current->pid);
    task->waiter = task->key.thread;
    struct sight_bpf_sample *wait = bpf_map_lookup_elem(&waits, &task->key);
    if (!wait) {
        struct sight_bpf_sample *blank = find_scratch();
        if (!blank)
            return;
        blank->key.thread = 0;
        bpf_map_update_elem(&waits, &task->key, blank, BPF_NOEXIST);
        if (!(wait = bpf_map_lookup_elem(&waits, &task->key))) {
            __sync_fetch_and_add(&ruby->lost, 1);
            return;
        }
    }
    task->saved = take_sample(context, wait, task, ruby);
    wait->kernel_tid = current->pid;
    wait->is_wait = true;
    wait->interrupted = preempted;
    if (!preempted && (current->__state & TASK_STOPPED_OR_TRACED || current->jobctl & JOBCTL_TRAP_FREEZE))
        wait->standing = SIGHT_BPF_STOPPED;
    wait->cpu_ns = wait->starved_ns = 0;
    wait->from_ns = now_ns;
    wait->until_ns = task->saved ? 0 : now_ns;
}

// Every long wait is sent. Of the short ones, each that completes an interval stands for that interval.
static __always_inline void end_wait(struct task_struct *next)
{
    struct sight_bpf_process *ruby = find_process(next);
    if (!ruby)
        return;
    __u64 now_ns = bpf_ktime_get_ns();
    struct task *task = find_task(next, ruby, now_ns);
    if (!task)
        return;
    __u64 starved_ns = task->queued_ns && task->queued_ns < now_ns ? now_ns - task->queued_ns : 0;
    task->queued_ns = 0;
    if (!task->blocked) {
        task->starved_ns += starved_ns;
        return;
    }
    struct sight_bpf_sample *wait = task->saved ? bpf_map_lookup_elem(&waits, &task->key) : NULL;
    task->blocked = task->saved = false;
    task->woke_ns = task->counted_ns = now_ns;
    if (!wait || wait->until_ns || wait->kernel_tid != next->pid)
        return;
    wait->starved_ns = starved_ns;
    wait->until_ns = now_ns;
    wait->wall_ns = now_ns - wait->from_ns;
    if (wait->wall_ns < settings.interval_ns) {
        task->owed_ns += wait->wall_ns;
        if (task->owed_ns < settings.interval_ns)
            return;
        task->owed_ns -= settings.interval_ns;
        wait->wall_ns = settings.interval_ns;
    }
    send(wait, ruby);
}

SEC("tp_btf/sched_wakeup")
int rbsight_wake(__u64 *arguments)
{
    __u32 kernel_tid = ((struct task_struct *)arguments[0])->pid;
    struct task *task = bpf_map_lookup_elem(&tasks, &kernel_tid);
    if (task && task->blocked && !task->queued_ns)
        task->queued_ns = bpf_ktime_get_ns();
    return 0;
}

SEC("tp_btf/sched_switch")
int rbsight_switch(__u64 *arguments)
{
    bool preempted = arguments[0] & 1;
    struct task_struct *previous = (struct task_struct *)arguments[1];
    if (!(previous->__state & TASK_DEAD))
        begin_wait(arguments, previous, preempted || !previous->__state);
    end_wait((struct task_struct *)arguments[2]);
    if (!(previous->__state & TASK_DEAD))
        return 0;
    __u32 kernel_tid = previous->pid;
    const struct task *task = bpf_map_lookup_elem(&tasks, &kernel_tid);
    if (task) {
        drop_wait(task, kernel_tid);
        bpf_map_delete_elem(&tasks, &kernel_tid);
    }
    return 0;
}

// Takes the place of rbsight_switch's last step when waits are not wanted.
SEC("tp_btf/sched_process_exit")
int rbsight_exit(__u64 *arguments)
{
    __u32 kernel_tid = ((struct task_struct *)arguments[0])->pid;
    bpf_map_delete_elem(&tasks, &kernel_tid);
    return 0;
}
