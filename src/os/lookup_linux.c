#include "os/lookup.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <sys/statfs.h>
#include <unistd.h>

const char sight_own_descriptors[] = "/proc/self/fd";

static bool read_link(int link, struct sight_lookup *found)
{
    struct statfs system;
    if (fstatfs(link, &system) != 0)
        return false;
    found->magic = system.f_type == PROC_SUPER_MAGIC;
    ssize_t size = found->magic ? 0 : readlinkat(link, "", found->target, sizeof found->target - 1);
    found->target[size > 0 ? size : 0] = '\0';
    return size >= 0;
}

bool sight_lookup(int directory, const char *name, struct sight_lookup *found)
{
    found->magic = false;
    int fd = openat(directory, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool read = fstat(fd, &found->status) == 0 && (!S_ISLNK(found->status.st_mode) || read_link(fd, found));
    int cause = errno;
    close(fd);
    errno = cause;
    return read;
}

// With O_DIRECTORY, the kernel mounts a directory that is mounted on demand.
int sight_lookup_open(int directory, const char *name, bool follow)
{
    return openat(directory, name, O_PATH | O_DIRECTORY | O_CLOEXEC | (follow ? 0 : O_NOFOLLOW));
}

bool sight_own_executable(char path[PATH_MAX])
{
    return realpath("/proc/self/exe", path);
}
