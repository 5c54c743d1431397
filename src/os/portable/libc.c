#include "os/portable/libc.h"

#include <errno.h>

#include "base/array.h"

void *sight_memrchr(const void *bytes, int byte, size_t size)
{
    const unsigned char *first = bytes;
    while (size--) {
        if (first[size] == (unsigned char)byte)
            return (void *)(first + size);
    }
    return NULL;
}

void *sight_mempcpy(void *to, const void *from, size_t size)
{
    return (char *)memcpy(to, from, size) + size;
}

int sight_posix_fallocate(int fd, off_t offset, off_t size)
{
    static const char zeros[4096];
    for (off_t end = offset + size; offset < end;) {
        ssize_t written = pwrite(fd, zeros, (size_t)SIGHT_MIN(end - offset, (off_t)sizeof zeros), offset);
        if (written < 0)
            return errno;
        offset += written;
    }
    return 0;
}
