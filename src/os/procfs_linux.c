#include "os/procfs.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

__attribute__((format(printf, 1, 0))) static int open_formatted(const char *format, va_list arguments)
{
    char path[128] = "/proc/";
    size_t used = strlen(path);
    vsnprintf(path + used, sizeof path - used, format, arguments);
    return open(path, O_RDONLY | O_CLOEXEC);
}

int sight_procfs_open(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int fd = open_formatted(format, arguments);
    va_end(arguments);
    return fd;
}

void sight_procfs_close(int fd)
{
    if (fd >= 0)
        close(fd);
}

bool sight_procfs_reread(int fd, struct sight_buffer *text)
{
    text->size = 0;
    // A user's groups can make a status file many times as long as it usually is.
    for (size_t size = 4000;; size *= 4) {
        uint8_t *room = sight_buffer_room(text, size);
        ssize_t got = room ? pread(fd, room, size, 0) : -1;
        if (got < (ssize_t)size) {
            text->size = got > 0 ? (size_t)got : 0;
            return got > 0;
        }
    }
}

// Reading an open file again costs far less than opening it, but half of the descriptors are left to others.
bool sight_procfs_read_kept(int *kept_fd, struct sight_buffer *text, const char *format, ...)
{
    if (*kept_fd >= 0)
        return sight_procfs_reread(*kept_fd, text);
    va_list arguments;
    va_start(arguments, format);
    int fd = open_formatted(format, arguments);
    va_end(arguments);
    bool ok = sight_procfs_reread(fd, text);
    struct rlimit limit;
    if (fd >= 0 && getrlimit(RLIMIT_NOFILE, &limit) == 0 && (rlim_t)fd < limit.rlim_cur / 2)
        *kept_fd = fd;
    else
        sight_procfs_close(fd);
    return ok;
}

bool sight_procfs_take(int fd, struct sight_buffer *text)
{
    enum {
        STEP = 8192
    };
    text->size = 0;
    if (fd < 0)
        return false;
    ssize_t got;
    do {
        uint8_t *room = sight_buffer_room(text, STEP);
        got = room ? read(fd, room, STEP) : -1;
        text->size += got > 0 ? (size_t)got : 0;
    } while (got > 0);
    int cause = text->failed ? ENOMEM : errno;
    close(fd);
    errno = cause;
    return got == 0;
}

uint64_t sight_procfs_number(int fd, const char *heading, int base)
{
    struct sight_buffer text = { 0 };
    sight_procfs_take(fd, &text);
    uint64_t number = strtoull(sight_procfs_after(sight_buffer_string(&text), heading), NULL, base);
    sight_buffer_deinit(&text);
    return number;
}

const char *sight_procfs_after(const char *text, const char *heading)
{
    const char *found = strstr(text, heading);
    return found ? found + strlen(heading) : "";
}

const char *sight_procfs_stat_field(const char *text, int number)
{
    // The second field is the thread's name, which may hold anything.
    const char *at = strrchr(text, ')');
    for (int field = 2; at && field < number; field++)
        at = strchr(at + 1, ' ');
    return at ? at + 1 : "";
}
