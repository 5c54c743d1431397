#include "os/identity.h"

#include <fcntl.h>
#include <linux/stat.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

// A file system soon gives a freed inode's number to a new file, so the time of birth is part of it.
struct sight_identity sight_identity_of(int fd)
{
    struct sight_identity identity = { "" };
    struct stat status;
    if (fstat(fd, &status) != 0)
        return identity;
    struct statx more = { 0 };
    if (syscall(SYS_statx, fd, "", AT_EMPTY_PATH, STATX_BTIME, &more) != 0 || !(more.stx_mask & STATX_BTIME))
        more = (struct statx){ 0 };
    (void)snprintf(identity.text, sizeof identity.text, "%llx-%llx-%x", (unsigned long long)status.st_ino,
                   (unsigned long long)more.stx_btime.tv_sec, more.stx_btime.tv_nsec);
    return identity;
}
