#include "os/helper/descriptors.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    CLOSED_BLINDLY_MAX = 1 << 16
};

static long descriptor_named(const char *name)
{
    long fd = 0;
    for (; *name >= '0' && *name <= '9'; name++)
        fd = 10 * fd + (*name - '0');
    return *name ? -1 : fd;
}

void sight_descriptors_close_all(void)
{
    syscall(SYS_close, STDIN_FILENO); // the table may be full
    long listing = syscall(SYS_openat, AT_FDCWD, "/proc/self/fd", O_RDONLY | O_DIRECTORY);
    for (long fd = 0; listing < 0 && fd < CLOSED_BLINDLY_MAX; fd++)
        syscall(SYS_close, fd);
    _Alignas(struct dirent) char entries[4096];
    for (long size; (size = syscall(SYS_getdents64, listing, entries, sizeof entries)) > 0;) {
        for (long at = 0; at < size; at += ((const struct dirent *)(entries + at))->d_reclen) {
            long fd = descriptor_named(((const struct dirent *)(entries + at))->d_name);
            if (fd >= 0 && fd != listing)
                syscall(SYS_close, fd);
        }
    }
    syscall(SYS_close, listing);
}
