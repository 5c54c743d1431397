// Tells which native threads of another process have run, at a cost that hardly grows with the idle ones:
// as long as the recently active threads explain the process's CPU clock, no other has run.
#pragma once

#include "base/buffer.h"
#include "os/process.h"

struct sight_watched_task {
    pid_t tid, inner_tid; // in our pid namespace, and in its own
    uint64_t cpu_ns;
    uint64_t arrivals;            // how often it was put on a CPU
    uint64_t moved_ns;            // when it was last seen to have run
    uint64_t unclaimed_ns;        // grows with `cpu_ns`; the caller takes from it
    uint64_t blocks, preemptions; // as of the last sight_watch_standing
    bool woken;
    bool moved; // since the refresh before
    bool gone;
    // These two are the caller's.
    void *owner;
    bool ever_owned;
    int schedule_fd, status_fd;
};

struct sight_watch {
    pid_t pid;
    bool other_namespace;
    SIGHT_ARRAY(struct sight_watched_task *) tasks; // those that ran last come first
    size_t moved_count;                             // so these are the first
    uint64_t cpu_ns;                                // of the whole process
    uint64_t explained_ns;                          // by the tasks, and by the threads that have ended
    uint64_t exact_ns;                              // when the two last agreed, or every task was read
    uint64_t
        departed_ns; // grows with the unclaimed time of threads that have ended; the caller takes from it
    struct sight_buffer text; // of the file that was read last
    bool gained_tasks;        // the caller clears it
    bool lost_tasks;          // some are `gone`
};

void sight_watch_init(struct sight_watch *watch, pid_t pid);
void sight_watch_deinit(struct sight_watch *watch);
void sight_watch_refresh(struct sight_watch *watch, uint64_t now_ns);
// Frees the tasks that are gone; the others never move.
void sight_watch_sweep(struct sight_watch *watch);
// By the id that the target knows. With `look_again`, also among threads that are too new to have been seen.
struct sight_watched_task *sight_watch_find(struct sight_watch *watch, pid_t inner_tid, bool look_again);

enum sight_standing {
    SIGHT_STANDING_GONE,
    SIGHT_STANDING_BLOCKED,
    SIGHT_STANDING_WOKEN, // queued for a CPU, and most likely still where it blocked
    SIGHT_STANDING_PREEMPTED,
    SIGHT_STANDING_ON_CPU,
};

// These two ask the kernel now. `arrivals` must have been read just before.
enum sight_standing sight_watch_standing(struct sight_watch *watch, struct sight_watched_task *task,
                                         uint64_t arrivals);
uint64_t sight_watch_arrivals(struct sight_watch *watch, struct sight_watched_task *task);
