#include "os/helper/headroom.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/array.h"
#include "os/procfs.h"

enum {
    TEXT_BYTES = 4096,
    PATH_BYTES = 1024,
};

static const struct hierarchy {
    const char *line, *mount; // how its line in /proc/self/cgroup ends before the path, and where it is
    const char *limit, *usage, *idle_cache;
} hierarchies[] = {
    { "0::", "/sys/fs/cgroup", "memory.max", "memory.current", "\ninactive_file " },
    { ":memory:", "/sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes",
      "\ntotal_inactive_file " },
};

// What follows `heading`; empty when it or the file is missing.
static const char *read_after(const char *directory, const char *name, const char *heading,
                              char text[TEXT_BYTES])
{
    snprintf(text, TEXT_BYTES, "%s/%s", directory, name);
    int fd = open(text, O_RDONLY | O_CLOEXEC);
    ssize_t size = fd < 0 ? 0 : read(fd, text, TEXT_BYTES - 1);
    if (fd >= 0)
        close(fd);
    text[size > 0 ? size : 0] = '\0';
    return sight_procfs_after(text, heading);
}

static uint64_t read_number(const char *directory, const char *name, const char *heading)
{
    char text[TEXT_BYTES];
    return strtoull(read_after(directory, name, heading, text), NULL, 10);
}

// A container may have its own cgroup mounted as the root, so a directory that is missing is no end.
static uint64_t room_in(const struct hierarchy *hierarchy)
{
    char text[TEXT_BYTES];
    char directory[PATH_BYTES];
    const char *own = read_after("/proc/self", "cgroup", hierarchy->line, text);
    snprintf(directory, sizeof directory, "%s%.*s", hierarchy->mount, (int)strcspn(own, "\n"), own);
    uint64_t room = UINT64_MAX;
    for (; strlen(directory) >= strlen(hierarchy->mount); *strrchr(directory, '/') = '\0') {
        uint64_t limit = read_number(directory, hierarchy->limit, "");
        if (!limit)
            continue;
        uint64_t used = SIGHT_EXCESS(read_number(directory, hierarchy->usage, ""),
                                     read_number(directory, "memory.stat", hierarchy->idle_cache));
        room = SIGHT_MIN(room, SIGHT_EXCESS(limit, used));
    }
    return room;
}

uint64_t sight_headroom_bytes(void)
{
    char text[TEXT_BYTES];
    const char *available = read_after("/proc", "meminfo", "MemAvailable:", text);
    uint64_t room = *available ? strtoull(available, NULL, 10) << 10 : UINT64_MAX;
    for (size_t i = 0; i < SIGHT_COUNT(hierarchies); i++) {
        uint64_t more = room_in(&hierarchies[i]);
        room = SIGHT_MIN(room, more);
    }
    return room;
}

uint64_t sight_mapped_bytes(void)
{
    return read_number("/proc/self", "statm", "") * (uint64_t)sysconf(_SC_PAGESIZE);
}
