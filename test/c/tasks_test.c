// What src/os learns of threads, and does to them, in this process and in a child.
#include <grp.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"
#include "os/pause.h"
#include "os/procfs.h"
#include "os/task.h"
#include "os/task_monitor.h"

static struct {
    int tids[2], go[2]; // pipes
    pid_t bystander;
    _Atomic pid_t caller;
    _Atomic bool decided, held;
} scene;

static void *stand_by(void *command)
{
    pid_t tid = (pid_t)syscall(SYS_gettid);
    char byte;
    if (write(scene.tids[1], &tid, sizeof tid) > 0 && command && read(scene.go[0], &byte, 1) > 0)
        execlp(command, command, "600", NULL);
    pause();
    return NULL;
}

static pid_t start_thread(const char *command)
{
    pthread_t thread;
    pid_t tid = 0;
    pthread_create(&thread, NULL, stand_by, (void *)command);
    return read(scene.tids[0], &tid, sizeof tid) > 0 ? tid : 0;
}

// An exec waits until the other threads are gone, and a traced one goes only when its tracer has reaped it.
static void *hold_up_exec(void *unused)
{
    siginfo_t info;
    scene.held = ptrace(PTRACE_SEIZE, scene.bystander, NULL, NULL) == 0 && write(scene.go[1], "", 1) == 1 &&
                 waitid(P_PID, (id_t)scene.bystander, &info, WEXITED | WNOWAIT | __WALL) == 0;
    scene.decided = true;
    if (!scene.held)
        return unused;
    struct sight_task_status status;
    while (!scene.caller || (sight_task_status(getpid(), scene.caller, &status) && status.runnable))
        usleep(1000);
    waitpid(scene.bystander, NULL, __WALL);
    return unused;
}

TEST(a_thread_that_execs_as_it_is_paused_is_let_go)
{
    int out[2];
    pid_t tids[2];
    CHECK(pipe(scene.tids) == 0 && pipe(scene.go) == 0 && pipe(out) == 0);
    pid_t child = fork();
    if (!child) {
        tids[0] = start_thread(NULL);
        tids[1] = start_thread("sleep");
        if (write(out[1], tids, sizeof tids) > 0)
            stand_by(NULL);
        _exit(1);
    }
    CHECK(read(out[0], tids, sizeof tids) == sizeof tids);
    scene.bystander = tids[0];
    pthread_t holder;
    pthread_create(&holder, NULL, hold_up_exec, NULL);
    while (!scene.decided)
        sched_yield();
    scene.caller = getpid();
    struct sight_pause pause;
    if (!scene.held)
        puts("skipped: no ptrace");
    else if (sight_pause_thread(&pause, child, tids[1], NULL))
        sight_pause_resume(&pause);
    struct sight_buffer status = { 0 };
    CHECK(sight_procfs_take(sight_procfs_open("%d/status", child), &status));
    CHECK(strstr(sight_buffer_string(&status), "\nTracerPid:\t0\n"));
    sight_buffer_deinit(&status);
    pthread_join(holder, NULL);
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
}

// A status file lists the groups before the switches.
TEST(blocks_are_counted_for_a_user_with_many_groups)
{
    gid_t groups[2000];
    for (gid_t i = 0; i < SIGHT_COUNT(groups); i++)
        groups[i] = 1500000000 + i;
    if (setgroups(SIGHT_COUNT(groups), groups) != 0) {
        puts("skipped: no right to set groups");
        return;
    }
    struct rusage usage = { 0 };
    while (getrusage(RUSAGE_THREAD, &usage) == 0 && !usage.ru_nvcsw)
        usleep(1000);
    struct sight_task_status status;
    CHECK(sight_task_status(getpid(), getpid(), &status) && status.blocks >= (uint64_t)usage.ru_nvcsw);

    struct sight_task_monitor monitor;
    sight_task_monitor_init(&monitor, getpid());
    struct sight_monitored_task *task = sight_task_monitor_find(&monitor, getpid(), false);
    sight_task_monitor_state(&monitor, task, 0);
    CHECK(task->blocks >= (uint64_t)usage.ru_nvcsw);
    sight_task_monitor_deinit(&monitor);
}
