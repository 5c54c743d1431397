#include "os/task.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "os/procfs.h"

// Gives the size read; the text ends in a NUL.
static size_t read_proc_file(pid_t pid, const char *name, char *text, size_t size)
{
    char path[96];
    // "self" is right even where /proc belongs to another pid namespace.
    if (pid == getpid())
        snprintf(path, sizeof path, "/proc/self/%s", name);
    else
        snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t got = fd < 0 ? 0 : read(fd, text, size - 1);
    if (fd >= 0)
        close(fd);
    size = got > 0 ? (size_t)got : 0;
    text[size] = 0;
    return size;
}

bool sight_task_status(pid_t pid, pid_t tid, struct sight_task_status *status)
{
    char name[32];
    char text[4096];
    snprintf(name, sizeof name, "task/%d/status", tid);
    if (!read_proc_file(pid, name, text, sizeof text))
        return false;
    status->runnable = *sight_procfs_after(text, "\nState:\t") == 'R';
    status->blocks = strtoull(sight_procfs_after(text, "\nvoluntary_ctxt_switches:"), NULL, 10);
    return true;
}

uint64_t sight_process_birth(pid_t pid)
{
    enum {
        START_TIME_FIELD = 22
    };
    char text[1024];
    read_proc_file(pid, "stat", text, sizeof text);
    return strtoull(sight_procfs_stat_field(text, START_TIME_FIELD), NULL, 10);
}

void sight_process_title(pid_t pid, char *title, size_t size)
{
    size = read_proc_file(pid, "cmdline", title, size);
    // setproctitle pads with spaces or NULs.
    while (size && (!title[size - 1] || title[size - 1] == ' '))
        title[--size] = 0;
    for (size_t i = 0; i < size; i++) {
        if (!title[i])
            title[i] = ' ';
    }
}

uint64_t sight_process_rss_bytes(pid_t pid)
{
    char text[128];
    read_proc_file(pid, "statm", text, sizeof text);
    return strtoull(sight_procfs_after(text, " "), NULL, 10) * (uint64_t)sysconf(_SC_PAGESIZE);
}
