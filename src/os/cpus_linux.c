#include "os/cpus.h"

#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "os/procfs.h"

// The one or two numbers of a cgroup's file; 0 for "max" and for what is missing.
static void read_numbers(const char *directory, const char *name, double numbers[2])
{
    char path[PATH_MAX + 32];
    struct sight_buffer text = { 0 };
    snprintf(path, sizeof path, "%s/%s", directory, name);
    char *rest = NULL;
    bool read = sight_procfs_take(open(path, O_RDONLY | O_CLOEXEC), &text);
    numbers[0] = read ? (double)strtoll(sight_buffer_string(&text), &rest, 10) : 0;
    numbers[1] = read ? (double)strtoll(rest, NULL, 10) : 0;
    sight_buffer_deinit(&text);
}

static double quota_in(const char *directory, bool unified)
{
    double quota[2];
    read_numbers(directory, unified ? "cpu.max" : "cpu.cfs_quota_us", quota);
    double period[2] = { quota[1] };
    if (!unified && quota[0] > 0)
        read_numbers(directory, "cpu.cfs_period_us", period);
    return quota[0] > 0 && period[0] > 0 ? quota[0] / period[0] : 0;
}

static double quota_of(const char *cgroups)
{
    const char *group = sight_procfs_after(cgroups, ":cpu,cpuacct:");
    group = *group ? group : sight_procfs_after(cgroups, ":cpu:");
    bool unified = !*group;
    group = unified ? sight_procfs_after(cgroups, "0::") : group;
    const char *mount = unified ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu";
    char directory[PATH_MAX];
    snprintf(directory, sizeof directory, "%s%.*s", mount, (int)strcspn(group, "\n"), group);
    double least = 0;
    for (; strlen(directory) >= strlen(mount); *strrchr(directory, '/') = 0) {
        double quota = quota_in(directory, unified);
        least = quota > 0 && (least == 0 || quota < least) ? quota : least;
    }
    return least;
}

struct sight_cpu_limits sight_cpu_limits_of(pid_t pid)
{
    struct sight_cpu_limits limits = { 0 };
    cpu_set_t allowed;
    if (sched_getaffinity(pid, sizeof allowed, &allowed) == 0)
        limits.cpus = (unsigned)CPU_COUNT(&allowed);
    struct sight_buffer cgroups = { 0 };
    if (sight_procfs_take(sight_procfs_open("%d/cgroup", pid), &cgroups))
        limits.quota = quota_of(sight_buffer_string(&cgroups));
    sight_buffer_deinit(&cgroups);
    return limits;
}
