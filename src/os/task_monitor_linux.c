#include "os/task_monitor.h"

#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/table.h"
#include "os/procfs.h"

enum {
    ACTIVE_MS = 250,  // a thread that ran this recently is read every time
    INEXACT_MS = 1000 // how long a race with the active threads may hide the others
};

static bool read_task_file(struct sight_task_monitor *monitor, pid_t tid, const char *name, int *kept_fd)
{
    return sight_procfs_read_kept(kept_fd, &monitor->text, "%d/task/%d/%s", monitor->pid, tid, name);
}

// The fields of schedstat. The last two are 0 where the kernel does not count them.
struct schedule {
    uint64_t cpu_ns, starved_ns, arrivals;
};

static bool read_task_file_once(struct sight_task_monitor *monitor, pid_t tid, const char *name)
{
    return sight_procfs_take(sight_procfs_open("%d/task/%d/%s", monitor->pid, tid, name), &monitor->text) &&
           monitor->text.size;
}

static bool read_schedule(struct sight_task_monitor *monitor, struct sight_monitored_task *task,
                          struct schedule *schedule)
{
    char *at;
    read_task_file(monitor, task->tid, "schedstat", &task->schedule_fd);
    schedule->cpu_ns = strtoull(sight_buffer_string(&monitor->text), &at, 10);
    schedule->starved_ns = strtoull(at, &at, 10);
    schedule->arrivals = strtoull(at, &at, 10);
    if (schedule->arrivals)
        return true;
    bool ok = read_task_file_once(monitor, task->tid, "stat");
    uint64_t ticks = strtoull(sight_procfs_stat_field(sight_buffer_string(&monitor->text), 14), &at, 10);
    schedule->cpu_ns = (ticks + strtoull(at, NULL, 10)) * (SIGHT_SECOND / (uint64_t)sysconf(_SC_CLK_TCK));
    return ok;
}

static void read_task(struct sight_task_monitor *monitor, size_t index, uint64_t now_ns)
{
    struct sight_monitored_task **tasks = monitor->tasks.items;
    struct sight_monitored_task *task = tasks[index];
    struct schedule now;
    if (task->gone)
        return;
    if (!read_schedule(monitor, task, &now)) {
        task->gone = monitor->lost_tasks = true;
    } else if (now.arrivals && now.arrivals == task->arrivals && now.cpu_ns == task->cpu_ns) {
        return;
    } else {
        uint64_t used_ns = SIGHT_EXCESS(now.cpu_ns, task->cpu_ns);
        task->cpu_ns += used_ns;
        task->unclaimed_ns += used_ns;
        monitor->explained_ns += used_ns;
        task->unclaimed_starved_ns += SIGHT_EXCESS(now.starved_ns, task->starved_ns);
        task->starved_ns = SIGHT_MAX(now.starved_ns, task->starved_ns);
        task->arrivals = now.arrivals;
    }
    task->moved = true;
    task->moved_ns = now_ns;
    size_t front = monitor->moved_count++;
    memmove(tasks + front + 1, tasks + front, (index - front) * sizeof(void *));
    tasks[front] = task;
}

static void add_task(struct sight_task_monitor *monitor, pid_t tid, uint64_t now_ns)
{
    struct sight_process_facts facts = { .inner_pid = tid };
    if (monitor->other_namespace && !sight_process_facts(tid, &facts))
        return;
    struct sight_monitored_task *task = malloc(sizeof *task);
    if (!task || !SIGHT_PUSH(&monitor->tasks, task)) {
        free(task);
        return;
    }
    *task = (struct sight_monitored_task){
        .tid = tid, .inner_tid = facts.inner_pid, .schedule_fd = -1, .status_fd = -1, .charge_fd = -1
    };
    monitor->gained_tasks = true;
    read_task(monitor, monitor->tasks.count - 1, now_ns);
}

static void add_new_tasks(struct sight_task_monitor *monitor, uint64_t now_ns)
{
    struct sight_table known = SIGHT_SET(pid_t);
    SIGHT_EACH (task, &monitor->tasks) {
        if (!(*task)->gone)
            sight_table_intern(&known, &(*task)->tid);
    }
    sight_pids tids = { 0 };
    sight_process_threads(monitor->pid, &tids);
    SIGHT_EACH (tid, &tids) {
        if (!known.failed && !sight_table_find(&known, tid))
            add_task(monitor, *tid, now_ns);
    }
    SIGHT_FREE(&tids);
    sight_table_deinit(&known);
}

void sight_task_monitor_refresh(struct sight_task_monitor *monitor, uint64_t now_ns)
{
    while (monitor->moved_count)
        monitor->tasks.items[--monitor->moved_count]->moved = false;
    // The clock comes first, so that a thread that runs meanwhile explains too much, never too little.
    uint64_t clock_ns = sight_process_cpu_ns(monitor->pid);
    monitor->cpu_ns = SIGHT_MAX(monitor->cpu_ns, clock_ns);
    bool every_task = !clock_ns || now_ns - monitor->exact_ns > INEXACT_MS * SIGHT_MS;
    for (size_t i = 0; i < monitor->tasks.count; i++) {
        bool active = now_ns - monitor->tasks.items[i]->moved_ns < ACTIVE_MS * SIGHT_MS;
        if (!active && !every_task && monitor->explained_ns >= monitor->cpu_ns)
            break;
        read_task(monitor, i, now_ns);
    }
    if (every_task || monitor->explained_ns < monitor->cpu_ns)
        add_new_tasks(monitor, now_ns);
    // What is still unexplained was used by threads that have ended.
    monitor->departed_ns += SIGHT_EXCESS(monitor->cpu_ns, monitor->explained_ns);
    monitor->explained_ns = SIGHT_MAX(monitor->explained_ns, monitor->cpu_ns);
    if (every_task || monitor->explained_ns == monitor->cpu_ns)
        monitor->exact_ns = now_ns;
}

void sight_task_monitor_init(struct sight_task_monitor *monitor, pid_t pid)
{
    struct sight_process_facts facts;
    *monitor = (struct sight_task_monitor){
        .pid = pid,
        .other_namespace = sight_process_facts(pid, &facts) && facts.inner_pid != pid,
        .own_charge_fd = -1,
    };
    sight_task_monitor_refresh(monitor, sight_now_ns());
    monitor->departed_ns = 0;
    SIGHT_EACH (task, &monitor->tasks)
        (*task)->unclaimed_ns = (*task)->unclaimed_starved_ns = (*task)->moved_ns = 0;
}

static void destroy_task(struct sight_monitored_task *task)
{
    sight_procfs_close(task->schedule_fd);
    sight_procfs_close(task->status_fd);
    sight_procfs_close(task->charge_fd);
    free(task);
}

void sight_task_monitor_deinit(struct sight_task_monitor *monitor)
{
    SIGHT_EACH (task, &monitor->tasks)
        destroy_task(*task);
    SIGHT_FREE(&monitor->tasks);
    sight_buffer_deinit(&monitor->text);
    if (monitor->pid)
        sight_procfs_close(monitor->own_charge_fd);
}

void sight_task_monitor_sweep(struct sight_task_monitor *monitor)
{
    size_t kept = 0;
    SIGHT_EACH (task, &monitor->tasks) {
        if ((*task)->gone) {
            monitor->moved_count -= (*task)->moved;
            monitor->departed_ns += (*task)->unclaimed_ns;
            destroy_task(*task);
        } else {
            monitor->tasks.items[kept++] = *task;
        }
    }
    monitor->tasks.count = kept;
    monitor->lost_tasks = false;
}

struct sight_monitored_task *sight_task_monitor_find(struct sight_task_monitor *monitor, pid_t inner_tid,
                                                     bool look_again)
{
    for (int round = 0; round <= look_again; round++) {
        if (round)
            add_new_tasks(monitor, sight_now_ns());
        SIGHT_EACH (task, &monitor->tasks) {
            if ((*task)->inner_tid == inner_tid && !(*task)->gone)
                return *task;
        }
    }
    return NULL;
}

enum sight_task_state sight_task_monitor_state(struct sight_task_monitor *monitor,
                                               struct sight_monitored_task *task, uint64_t arrivals)
{
    if (!read_task_file(monitor, task->tid, "status", &task->status_fd))
        return SIGHT_TASK_GONE;
    const char *text = sight_buffer_string(&monitor->text);
    uint64_t blocks = strtoull(sight_procfs_after(text, "\nvoluntary_ctxt_switches:"), NULL, 10);
    uint64_t preemptions = strtoull(sight_procfs_after(text, "\nnonvoluntary_ctxt_switches:"), NULL, 10);
    bool runnable = *sight_procfs_after(text, "\nState:\t") == 'R';
    // The kernel does not say which kind of switch came last, so it is taken to be the more frequent of late.
    if (!runnable || blocks != task->blocks || preemptions != task->preemptions)
        task->woken = !runnable || blocks - task->blocks > preemptions - task->preemptions;
    task->blocks = blocks;
    task->preemptions = preemptions;
    if (!runnable)
        return SIGHT_TASK_BLOCKED;
    if (!arrivals || arrivals > blocks + preemptions)
        return SIGHT_TASK_ON_CPU;
    return task->woken ? SIGHT_TASK_WOKEN : SIGHT_TASK_PREEMPTED;
}

uint64_t sight_task_monitor_arrivals(struct sight_task_monitor *monitor, struct sight_monitored_task *task)
{
    struct schedule now;
    read_schedule(monitor, task, &now);
    return now.arrivals;
}

bool sight_task_monitor_is_stopped(struct sight_task_monitor *monitor, bool or_frozen)
{
    struct sight_monitored_task *task = monitor->tasks.count ? monitor->tasks.items[0] : NULL;
    if (!task || !read_task_file(monitor, task->tid, "status", &task->status_fd))
        return false;
    char state = *sight_procfs_after(sight_buffer_string(&monitor->text), "\nState:\t");
    if (state == 'T' || state == 't')
        return true;
    // A frozen thread seems to sleep. Only the kernel's function that it sleeps in tells.
    if (!or_frozen || state == 'R' || !read_task_file_once(monitor, task->tid, "wchan"))
        return false;
    const char *function = sight_buffer_string(&monitor->text);
    return strstr(function, "freezer") || strstr(function, "refrigerator") ||
           strcmp(function, "get_signal") == 0;
}

// From the `sched` that was read last: when the scheduler last charged the task, which it does on both sides
// of a switch. Each CPU has its own clock.
static double charged_at_ms(struct sight_task_monitor *monitor)
{
    return strtod(
        sight_procfs_after(sight_procfs_after(sight_buffer_string(&monitor->text), "\nse.exec_start"), ":"),
        NULL);
}

bool sight_task_monitor_displaced(struct sight_task_monitor *monitor, struct sight_monitored_task *task)
{
    sight_procfs_read_kept(&monitor->own_charge_fd, &monitor->text, "thread-self/sched");
    double ours_ms = charged_at_ms(monitor);
    read_task_file(monitor, task->tid, "sched", &task->charge_fd);
    double its_ms = charged_at_ms(monitor);
    return ours_ms >= its_ms && ours_ms - its_ms < 0.05;
}

bool sight_task_monitor_was_interrupted(struct sight_task_monitor *monitor, pid_t tid)
{
    return read_task_file_once(monitor, tid, "syscall") && *sight_buffer_string(&monitor->text) == '-';
}
