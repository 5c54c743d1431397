#include "os/task.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "os/procfs.h"
#include "os/title.h"

static int open_proc_file(pid_t pid, const char *name)
{
    // "self" is right even where /proc belongs to another pid namespace.
    return pid == getpid() ? sight_procfs_open("self/%s", name) : sight_procfs_open("%d/%s", pid, name);
}

// Gives the size read; the text ends in a NUL.
static size_t read_proc_file(pid_t pid, const char *name, char *text, size_t size)
{
    int fd = open_proc_file(pid, name);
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
    snprintf(name, sizeof name, "task/%d/status", tid);
    struct sight_buffer buffer = { 0 };
    bool found = sight_procfs_take(open_proc_file(pid, name), &buffer);
    if (found) {
        const char *text = sight_buffer_string(&buffer);
        status->runnable = *sight_procfs_after(text, "\nState:\t") == 'R';
        status->blocks = strtoull(sight_procfs_after(text, "\nvoluntary_ctxt_switches:"), NULL, 10);
    }
    sight_buffer_deinit(&buffer);
    return found;
}

const bool sight_task_counts_starved = true;

uint64_t sight_task_starved_ns(pid_t tid)
{
    char name[40];
    char text[80];
    snprintf(name, sizeof name, "task/%d/schedstat", tid);
    read_proc_file(getpid(), name, text, sizeof text);
    return strtoull(text + strcspn(text, " "), NULL, 10);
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
    char line[4096];
    sight_title_without_arguments(line, read_proc_file(pid, "cmdline", line, sizeof line), title, size);
}

uint64_t sight_process_rss_bytes(pid_t pid)
{
    char text[128];
    read_proc_file(pid, "statm", text, sizeof text);
    return strtoull(sight_procfs_after(text, " "), NULL, 10) * (uint64_t)sysconf(_SC_PAGESIZE);
}

uint64_t sight_process_peak_rss_bytes(pid_t pid)
{
    return sight_procfs_number(open_proc_file(pid, "status"), "\nVmHWM:", 10) * 1024;
}
