#include "os/watch.h"

#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/table.h"
#include "os/procfs.h"

enum {
    ACTIVE_MS = 250,  // a thread that ran this recently is read every time
    INEXACT_MS = 1000 // how long a race with the active threads may hide the others
};

// Reading an open file again costs a fifth of opening it, but half of the descriptors are left to others.
static bool read_task_file(struct sight_watch *watch, pid_t tid, const char *name, int *kept_fd)
{
    if (*kept_fd >= 0)
        return sight_procfs_reread(*kept_fd, &watch->text);
    int fd = sight_procfs_open("%d/task/%d/%s", watch->pid, tid, name);
    bool ok = sight_procfs_reread(fd, &watch->text);
    struct rlimit limit;
    if (fd >= 0 && getrlimit(RLIMIT_NOFILE, &limit) == 0 && (rlim_t)fd < limit.rlim_cur / 2)
        *kept_fd = fd;
    else if (fd >= 0)
        close(fd);
    return ok;
}

// "CPU time, time in the run queue, arrivals". Arrivals are 0 where the kernel does not count them.
static bool read_schedule(struct sight_watch *watch, struct sight_watched_task *task, uint64_t *cpu_ns,
                          uint64_t *arrivals)
{
    char *at;
    read_task_file(watch, task->tid, "schedstat", &task->schedule_fd);
    *cpu_ns = strtoull(sight_buffer_string(&watch->text), &at, 10);
    (void)strtoull(at, &at, 10);
    *arrivals = strtoull(at, &at, 10);
    if (*arrivals)
        return true;
    int fd = sight_procfs_open("%d/task/%d/stat", watch->pid, task->tid);
    bool ok = sight_procfs_reread(fd, &watch->text);
    if (fd >= 0)
        close(fd);
    uint64_t ticks = strtoull(sight_procfs_stat_field(sight_buffer_string(&watch->text), 14), &at, 10);
    *cpu_ns = (ticks + strtoull(at, NULL, 10)) * (SIGHT_SECOND / (uint64_t)sysconf(_SC_CLK_TCK));
    return ok;
}

static void read_task(struct sight_watch *watch, size_t index, uint64_t now_ns)
{
    struct sight_watched_task **tasks = watch->tasks.items;
    struct sight_watched_task *task = tasks[index];
    uint64_t cpu_ns;
    uint64_t arrivals;
    if (task->gone)
        return;
    if (!read_schedule(watch, task, &cpu_ns, &arrivals)) {
        task->gone = watch->lost_tasks = true;
    } else if (arrivals && arrivals == task->arrivals && cpu_ns == task->cpu_ns) {
        return;
    } else {
        uint64_t used_ns = SIGHT_EXCESS(cpu_ns, task->cpu_ns);
        task->cpu_ns += used_ns;
        task->unclaimed_ns += used_ns;
        watch->explained_ns += used_ns;
        task->arrivals = arrivals;
    }
    task->moved = true;
    task->moved_ns = now_ns;
    size_t front = watch->moved_count++;
    memmove(tasks + front + 1, tasks + front, (index - front) * sizeof(void *));
    tasks[front] = task;
}

static void add_task(struct sight_watch *watch, pid_t tid, uint64_t now_ns)
{
    struct sight_process_facts facts = { .inner_pid = tid };
    if (watch->other_namespace && !sight_process_facts(tid, &facts))
        return;
    struct sight_watched_task *task = malloc(sizeof *task);
    if (!task || !SIGHT_PUSH(&watch->tasks, task)) {
        free(task);
        return;
    }
    *task = (struct sight_watched_task){
        .tid = tid, .inner_tid = facts.inner_pid, .schedule_fd = -1, .status_fd = -1
    };
    watch->gained_tasks = true;
    read_task(watch, watch->tasks.count - 1, now_ns);
}

static void add_new_tasks(struct sight_watch *watch, uint64_t now_ns)
{
    struct sight_table known = SIGHT_SET(pid_t);
    SIGHT_EACH (task, &watch->tasks) {
        if (!(*task)->gone)
            sight_table_intern(&known, &(*task)->tid);
    }
    sight_pids tids = { 0 };
    sight_process_threads(watch->pid, &tids);
    SIGHT_EACH (tid, &tids) {
        if (!known.failed && !sight_table_find(&known, tid))
            add_task(watch, *tid, now_ns);
    }
    SIGHT_FREE(&tids);
    sight_table_deinit(&known);
}

void sight_watch_refresh(struct sight_watch *watch, uint64_t now_ns)
{
    while (watch->moved_count)
        watch->tasks.items[--watch->moved_count]->moved = false;
    // The clock comes first, so that a thread that runs meanwhile explains too much, never too little.
    uint64_t clock_ns = sight_process_cpu_ns(watch->pid);
    watch->cpu_ns = SIGHT_MAX(watch->cpu_ns, clock_ns);
    bool every_task = !clock_ns || now_ns - watch->exact_ns > INEXACT_MS * SIGHT_MS;
    for (size_t i = 0; i < watch->tasks.count; i++) {
        bool active = now_ns - watch->tasks.items[i]->moved_ns < ACTIVE_MS * SIGHT_MS;
        if (!active && !every_task && watch->explained_ns >= watch->cpu_ns)
            break;
        read_task(watch, i, now_ns);
    }
    if (every_task || watch->explained_ns < watch->cpu_ns)
        add_new_tasks(watch, now_ns);
    // What is still unexplained was used by threads that have ended.
    watch->departed_ns += SIGHT_EXCESS(watch->cpu_ns, watch->explained_ns);
    watch->explained_ns = SIGHT_MAX(watch->explained_ns, watch->cpu_ns);
    if (every_task || watch->explained_ns == watch->cpu_ns)
        watch->exact_ns = now_ns;
}

void sight_watch_init(struct sight_watch *watch, pid_t pid)
{
    struct sight_process_facts facts;
    *watch = (struct sight_watch){
        .pid = pid,
        .other_namespace = sight_process_facts(pid, &facts) && facts.inner_pid != pid,
    };
    sight_watch_refresh(watch, sight_now_ns());
    watch->departed_ns = 0;
    SIGHT_EACH (task, &watch->tasks)
        (*task)->unclaimed_ns = (*task)->moved_ns = 0;
}

static void destroy_task(struct sight_watched_task *task)
{
    if (task->schedule_fd >= 0)
        close(task->schedule_fd);
    if (task->status_fd >= 0)
        close(task->status_fd);
    free(task);
}

void sight_watch_deinit(struct sight_watch *watch)
{
    SIGHT_EACH (task, &watch->tasks)
        destroy_task(*task);
    SIGHT_FREE(&watch->tasks);
    sight_buffer_deinit(&watch->text);
}

void sight_watch_sweep(struct sight_watch *watch)
{
    size_t kept = 0;
    SIGHT_EACH (task, &watch->tasks) {
        if ((*task)->gone) {
            watch->moved_count -= (*task)->moved;
            watch->departed_ns += (*task)->unclaimed_ns;
            destroy_task(*task);
        } else {
            watch->tasks.items[kept++] = *task;
        }
    }
    watch->tasks.count = kept;
    watch->lost_tasks = false;
}

struct sight_watched_task *sight_watch_find(struct sight_watch *watch, pid_t inner_tid, bool look_again)
{
    for (int round = 0; round <= look_again; round++) {
        if (round)
            add_new_tasks(watch, sight_now_ns());
        SIGHT_EACH (task, &watch->tasks) {
            if ((*task)->inner_tid == inner_tid && !(*task)->gone)
                return *task;
        }
    }
    return NULL;
}

enum sight_standing sight_watch_standing(struct sight_watch *watch, struct sight_watched_task *task,
                                         uint64_t arrivals)
{
    if (!read_task_file(watch, task->tid, "status", &task->status_fd))
        return SIGHT_STANDING_GONE;
    const char *text = sight_buffer_string(&watch->text);
    uint64_t blocks = strtoull(sight_procfs_after(text, "\nvoluntary_ctxt_switches:"), NULL, 10);
    uint64_t preemptions = strtoull(sight_procfs_after(text, "\nnonvoluntary_ctxt_switches:"), NULL, 10);
    bool runnable = *sight_procfs_after(text, "\nState:\t") == 'R';
    // The kernel does not say which kind of switch came last, so it is taken to be the more frequent of late.
    if (!runnable || blocks != task->blocks || preemptions != task->preemptions)
        task->woken = !runnable || blocks - task->blocks > preemptions - task->preemptions;
    task->blocks = blocks;
    task->preemptions = preemptions;
    if (!runnable)
        return SIGHT_STANDING_BLOCKED;
    if (!arrivals || arrivals > blocks + preemptions)
        return SIGHT_STANDING_ON_CPU;
    return task->woken ? SIGHT_STANDING_WOKEN : SIGHT_STANDING_PREEMPTED;
}

uint64_t sight_watch_arrivals(struct sight_watch *watch, struct sight_watched_task *task)
{
    uint64_t cpu_ns;
    uint64_t arrivals;
    read_schedule(watch, task, &cpu_ns, &arrivals);
    return arrivals;
}
