#include "record/appender.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "os/entry.h"

enum {
    LOWEST_FD = 200, // above the numbers that programs and their launchers pick by hand
    APPENDING = O_WRONLY | O_APPEND | O_CLOEXEC | O_NONBLOCK,
};

static const char *name_of(const struct sight_appender *appender)
{
    return appender->path ? appender->path : "the recording";
}

static bool take_copy(struct sight_appender *appender, int fd, struct sight_error *err)
{
    struct stat status;
    if (fstat(fd, &status) != 0 || fcntl(fd, F_SETFL, O_APPEND) != 0)
        return sight_fail_errno(err, "cannot write %s", name_of(appender));
    appender->device = status.st_dev;
    appender->inode = status.st_ino;
    appender->identity = sight_identity_of(fd);
    appender->fd = fcntl(fd, F_DUPFD_CLOEXEC, LOWEST_FD);
    if (appender->fd < 0)
        appender->fd = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    return appender->fd >= 0 || sight_fail_errno(err, "cannot write %s", name_of(appender));
}

static bool open_or_create(struct sight_appender *appender, struct sight_error *err)
{
    struct sight_entry entry;
    int fd = -1;
    if (sight_entry_find(&entry, appender->path, true, err) &&
        (fd = sight_entry_open(&entry, APPENDING | O_CREAT)) < 0)
        sight_fail_errno(err, "cannot write %s", appender->path);
    sight_entry_deinit(&entry);
    if (fd < 0)
        return false;
    bool copied = take_copy(appender, fd, err);
    close(fd);
    return copied;
}

static bool open_known(struct sight_appender *appender, struct sight_error *err)
{
    int fd = open(appender->path, APPENDING);
    if (fd < 0)
        return sight_fail_errno(err, "cannot write %s", appender->path);
    bool copied = sight_identity_matches(fd, appender->identity.text)
                      ? take_copy(appender, fd, err)
                      : sight_fail(err, SIGHT_NOT_FOUND, "%s is another recording by now", appender->path);
    close(fd);
    return copied;
}

bool sight_appender_adopt(struct sight_appender *appender, int fd, const char *path, struct sight_error *err)
{
    *appender = (struct sight_appender){ .fd = -1, .path = path ? strdup(path) : NULL };
    if (path && !appender->path)
        return sight_fail_memory(err);
    if (fd < 0 && path ? open_or_create(appender, err) : take_copy(appender, fd, err))
        return true;
    sight_appender_close(appender);
    return false;
}

bool sight_appender_open(struct sight_appender *appender, const char *path, struct sight_error *err)
{
    return sight_appender_adopt(appender, -1, path, err);
}

bool sight_appender_join(struct sight_appender *appender, const char *path, struct sight_identity identity,
                         struct sight_error *err)
{
    *appender = (struct sight_appender){ .fd = -1, .path = strdup(path), .identity = identity };
    if (appender->path ? open_known(appender, err) : sight_fail_memory(err))
        return true;
    sight_appender_close(appender);
    return false;
}

// A daemon may close every descriptor, and then get our number for a file of its own.
static bool still_ours(const struct sight_appender *appender)
{
    struct stat status;
    return fstat(appender->fd, &status) == 0 && status.st_dev == appender->device &&
           status.st_ino == appender->inode;
}

void sight_appender_close(struct sight_appender *appender)
{
    if (still_ours(appender))
        close(appender->fd);
    free(appender->path);
    *appender = (struct sight_appender){ .fd = -1 };
}

// A write past the limit would kill the process with SIGXFSZ.
static bool within_size_limit(const struct sight_appender *appender, size_t size)
{
    struct rlimit limit;
    struct stat status;
    return getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY ||
           fstat(appender->fd, &status) != 0 || (rlim_t)status.st_size + size <= limit.rlim_cur;
}

static bool reopen(struct sight_appender *appender, struct sight_error *err)
{
    appender->fd = -1;
    return appender->path
               ? open_known(appender, err)
               : sight_fail(err, SIGHT_SYSTEM, "the program closed the recording's file descriptor");
}

bool sight_appender_write(struct sight_appender *appender, struct sight_buffer *chunks,
                          struct sight_error *err)
{
    size_t size = chunks->size;
    chunks->size = 0;
    if (!still_ours(appender) && !reopen(appender, err))
        return false;
    if (!within_size_limit(appender, size)) {
        errno = EFBIG;
        return sight_fail_errno(err, "cannot write %s", name_of(appender));
    }
    // After a short write, the next one tells why.
    for (size_t done = 0; done < size;) {
        ssize_t written = write(appender->fd, chunks->bytes + done, size - done);
        if (written < 0 && errno != EINTR && errno != EBADF)
            return sight_fail_errno(err, "cannot write %s", name_of(appender));
        if (written < 0 && errno == EBADF && !reopen(appender, err))
            return false;
        done += written > 0 ? (size_t)written : 0;
    }
    return true;
}

void sight_appender_read_back(const struct sight_appender *appender, struct sight_buffer *contents)
{
    enum {
        STEP = 1 << 16
    };
    ssize_t got = still_ours(appender);
    for (uint8_t *room; got > 0 && (room = sight_buffer_room(contents, STEP));) {
        got = pread(appender->fd, room, STEP, (off_t)contents->size);
        contents->size += got > 0 ? (size_t)got : 0;
    }
}
