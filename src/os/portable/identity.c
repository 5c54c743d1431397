#include "os/identity.h"

#include <stdio.h>
#include <sys/stat.h>

// A file system may give a freed inode's number to a new file, so the time of birth is part of it where
// `stat` has one, as on macOS, FreeBSD and NetBSD.
struct sight_identity sight_identity_of(int fd)
{
    struct sight_identity identity = { "" };
    struct stat status;
    if (fstat(fd, &status) != 0)
        return identity;
#ifdef st_birthtime
    long long birth = status.st_birthtime;
#else
    long long birth = 0;
#endif
    (void)snprintf(identity.text, sizeof identity.text, "%llx-%llx", (unsigned long long)status.st_ino,
                   birth);
    return identity;
}
