#include "os/peak_watch.h"

#include <stdlib.h>

#include "base/clock.h"
#include "os/procfs.h"

enum {
    RSS_CPU_MS = 20,
    PEAK_CPU_MS = 100,
};

void sight_peak_watch_init(struct sight_peak_watch *watch, pid_t pid)
{
    *watch = (struct sight_peak_watch){ .pid = pid, .statm_fd = -1, .status_fd = -1 };
}

void sight_peak_watch_deinit(struct sight_peak_watch *watch)
{
    sight_procfs_close(watch->statm_fd);
    sight_procfs_close(watch->status_fd);
    sight_buffer_deinit(&watch->text);
}

static uint64_t read_number(struct sight_peak_watch *watch, int *kept_fd, const char *name,
                            const char *heading)
{
    sight_procfs_read_kept(kept_fd, &watch->text, "%d/%s", watch->pid, name);
    return strtoull(sight_procfs_after(sight_buffer_string(&watch->text), heading), NULL, 10);
}

uint64_t sight_peak_watch_read(struct sight_peak_watch *watch, uint64_t cpu_ns)
{
    if (cpu_ns - watch->rss_read_cpu_ns < RSS_CPU_MS * SIGHT_MS)
        return 0;
    watch->rss_read_cpu_ns = cpu_ns;
    uint64_t rss_pages = read_number(watch, &watch->statm_fd, "statm", " ");
    if (rss_pages == watch->rss_pages && cpu_ns - watch->peak_read_cpu_ns < PEAK_CPU_MS * SIGHT_MS)
        return 0;
    watch->rss_pages = rss_pages;
    watch->peak_read_cpu_ns = cpu_ns;
    return read_number(watch, &watch->status_fd, "status", "\nVmHWM:") * 1024;
}
