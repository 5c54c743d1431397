// What the kernel knows of processes and native threads.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

struct sight_task_status {
    bool runnable;   // on a CPU or queued for one
    uint64_t blocks; // how often it has given up the CPU by itself
};

// False once the thread is gone.
bool sight_task_status(pid_t pid, pid_t tid, struct sight_task_status *status);
// How long a thread of this process has waited for a CPU in all. 0 when it is gone, or the kernel does not
// count.
uint64_t sight_task_starved_ns(pid_t tid);
extern const bool sight_task_counts_starved; // false on a system that never does
// The process's start in clock ticks since boot, which tells it from others with its pid. 0 when it is gone.
uint64_t sight_process_birth(pid_t pid);
// What names the program in its command line or title: see title.h. Empty when it is gone.
void sight_process_title(pid_t pid, char *title, size_t size);
// 0 when it is gone.
uint64_t sight_process_rss_bytes(pid_t pid);
// The most that it has had since its last exec, by the kernel's count. 0 when it is gone.
uint64_t sight_process_peak_rss_bytes(pid_t pid);
