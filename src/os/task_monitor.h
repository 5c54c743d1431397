// Tells which native threads of another process have run, at a cost that hardly grows with the idle ones:
// as long as the recently active threads explain the process's CPU clock, no other has run.
#pragma once

#include "base/buffer.h"
#include "os/process.h"

struct sight_monitored_task {
    pid_t tid, inner_tid; // in our pid namespace, and in its own
    uint64_t cpu_ns;
    uint64_t starved_ns;           // in the run queue. A wait counts only once it is over
    uint64_t arrivals;             // how often it was put on a CPU
    uint64_t moved_ns;             // when it was last seen to have run
    uint64_t unclaimed_ns;         // grows with `cpu_ns`; the caller takes from it
    uint64_t unclaimed_starved_ns; // the same for `starved_ns`
    uint64_t blocks, preemptions;  // as of the last sight_task_monitor_state
    bool woken;
    bool moved; // since the refresh before
    bool gone;
    // These two are the caller's.
    void *owner;
    bool ever_owned;
    int schedule_fd, status_fd, charge_fd;
};

struct sight_task_monitor {
    pid_t pid;
    bool other_namespace;
    SIGHT_ARRAY(struct sight_monitored_task *) tasks; // those that ran last come first
    size_t moved_count;                               // so these are the first
    uint64_t cpu_ns;                                  // of the whole process
    uint64_t explained_ns;                            // by the tasks, and by the threads that have ended
    uint64_t exact_ns;                                // when the two last agreed, or every task was read
    uint64_t
        departed_ns; // grows with the unclaimed time of threads that have ended; the caller takes from it
    struct sight_buffer text; // of the file that was read last
    int own_charge_fd;        // of the one thread that uses the monitor
    bool gained_tasks;        // the caller clears it
    bool lost_tasks;          // some are `gone`
};

void sight_task_monitor_init(struct sight_task_monitor *monitor, pid_t pid);
// Accepts all zeros.
void sight_task_monitor_deinit(struct sight_task_monitor *monitor);
void sight_task_monitor_refresh(struct sight_task_monitor *monitor, uint64_t now_ns);
// Frees the tasks that are gone; the others never move.
void sight_task_monitor_sweep(struct sight_task_monitor *monitor);
// By the id that the target knows. With `look_again`, also among threads that are too new to have been seen.
struct sight_monitored_task *sight_task_monitor_find(struct sight_task_monitor *monitor, pid_t inner_tid,
                                                     bool look_again);

enum sight_task_state {
    SIGHT_TASK_GONE,
    SIGHT_TASK_BLOCKED,
    SIGHT_TASK_WOKEN, // queued for a CPU, and most likely still where it blocked
    SIGHT_TASK_PREEMPTED,
    SIGHT_TASK_ON_CPU,
};

// These two ask the kernel now. `arrivals` must have been read just before.
enum sight_task_state sight_task_monitor_state(struct sight_task_monitor *monitor,
                                               struct sight_monitored_task *task, uint64_t arrivals);
uint64_t sight_task_monitor_arrivals(struct sight_task_monitor *monitor, struct sight_monitored_task *task);
// Whether a signal, a debugger or a cgroup's freezer holds the process. The last costs more to find out.
bool sight_task_monitor_is_stopped(struct sight_task_monitor *monitor, bool or_frozen);
// Whether the calling thread took its CPU from this task. True where the kernel does not tell.
bool sight_task_monitor_displaced(struct sight_task_monitor *monitor, struct sight_monitored_task *task);
// Of a task that is paused: whether an interrupt took it out of its code, rather than a system call.
bool sight_task_monitor_was_interrupted(struct sight_task_monitor *monitor, pid_t tid);
