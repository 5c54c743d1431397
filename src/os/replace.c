#include "os/replace.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/array.h"

enum {
    LINKS_MAX = 40,
    TEMPORARY_TRIES = 100,
};

// The functions here leave the cause of a failure in errno.
static bool fail_with(int number)
{
    errno = number;
    return false;
}

static bool write_all(int fd, const struct sight_buffer *contents)
{
    for (size_t done = 0; done < contents->size;) {
        ssize_t written = write(fd, contents->bytes + done, contents->size - done);
        if (written >= 0)
            done += (size_t)written;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){ .fd = fd, .events = POLLOUT }, 1, -1);
        else if (errno != EINTR)
            return false;
    }
    return true;
}

static bool close_after(int fd, bool written)
{
    int cause = errno;
    bool closed = close(fd) == 0;
    return written ? closed : fail_with(cause);
}

// The descriptor of this process that `path` stands for, or -1. Opening it anew would lose its position.
static int named_descriptor(const char *path)
{
    static const char *const directories[] = { "/dev/fd/", "/proc/self/fd/" };
    if (strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0)
        return STDOUT_FILENO;
    if (strcmp(path, "/dev/stderr") == 0)
        return STDERR_FILENO;
    for (size_t i = 0; i < SIGHT_COUNT(directories); i++) {
        size_t size = strlen(directories[i]);
        if (strncmp(path, directories[i], size) != 0)
            continue;
        char *end;
        long fd = strtol(path + size, &end, 10);
        if (end > path + size && !*end && fd >= 0 && fd <= INT_MAX)
            return (int)fd;
    }
    return -1;
}

static int directory_size(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash + 1 - path) : 0;
}

// Unlike realpath, this follows a link to a file that does not exist yet.
static bool follow_links(char path[PATH_MAX])
{
    for (int links = 0; links < LINKS_MAX; links++) {
        char target[PATH_MAX];
        ssize_t size = named_descriptor(path) < 0 ? readlink(path, target, sizeof target) : -1;
        if (size <= 0)
            return true;
        int kept = target[0] == '/' ? 0 : directory_size(path);
        if (kept + size >= PATH_MAX)
            return fail_with(ENAMETOOLONG);
        memcpy(path + kept, target, (size_t)size);
        path[kept + size] = 0;
    }
    return fail_with(ELOOP);
}

static int create_beside(const char *path, char temporary[PATH_MAX], mode_t mode)
{
    for (int attempt = 0; attempt < TEMPORARY_TRIES; attempt++) {
        if (snprintf(temporary, PATH_MAX, "%.*s.rbsight-%d-%d.tmp", directory_size(path), path, (int)getpid(),
                     attempt) >= PATH_MAX) {
            errno = ENAMETOOLONG;
            break;
        }
        int fd = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
        if (fd >= 0 || errno != EEXIST)
            return fd;
    }
    return -1;
}

// Where the owner cannot be kept, the group bits would open the file to another group.
static void inherit_access(int fd, const struct stat *old)
{
    bool same_group = fchown(fd, old->st_uid, old->st_gid) == 0 || fchown(fd, (uid_t)-1, old->st_gid) == 0;
    fchmod(fd, old->st_mode & (same_group ? 0777 : 0707));
}

static bool rename_into_place(const char *path, const struct stat *old, mode_t mode,
                              const struct sight_buffer *contents)
{
    char temporary[PATH_MAX];
    int fd = create_beside(path, temporary, mode);
    if (fd < 0)
        return false;
    if (old)
        inherit_access(fd, old);
    if (close_after(fd, write_all(fd, contents) && (fsync(fd) == 0 || errno == EINVAL)) &&
        rename(temporary, path) == 0)
        return true;
    int cause = errno;
    unlink(temporary);
    return fail_with(cause);
}

// For a file that can be written but not replaced: a mount point, or one in a read-only directory.
// Reserving the room first keeps a full disk from destroying it.
static bool overwrite(const char *path, const struct stat *old, const struct sight_buffer *contents)
{
    int fd = open(path, O_WRONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    off_t size = (off_t)contents->size;
    int cause = size > old->st_size ? posix_fallocate(fd, old->st_size, size - old->st_size) : 0;
    if (cause)
        return close_after(fd, ftruncate(fd, old->st_size) == 0 && fail_with(cause));
    return close_after(fd, write_all(fd, contents) && ftruncate(fd, size) == 0);
}

// Writing past the limit would end the process with SIGXFSZ.
static bool fits_size_limit(const struct sight_buffer *contents)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) != 0 || contents->size <= limit.rlim_cur || fail_with(EFBIG);
}

static bool replace(const char *given, const struct sight_buffer *contents)
{
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s", given) >= PATH_MAX)
        return fail_with(ENAMETOOLONG);
    if (!follow_links(path))
        return false;
    if (named_descriptor(path) >= 0)
        return write_all(named_descriptor(path), contents);

    struct stat old;
    bool exists = stat(given, &old) == 0;
    if (exists && !S_ISREG(old.st_mode)) {
        int fd = open(given, O_WRONLY | O_CLOEXEC | O_NOCTTY);
        return fd >= 0 && close_after(fd, write_all(fd, contents));
    }
    if (!fits_size_limit(contents))
        return false;
    if (!exists)
        return rename_into_place(path, NULL, 0666, contents);
    if (faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) != 0)
        return false;
    if (rename_into_place(path, &old, 0600, contents))
        return true;
    return (errno == EACCES || errno == EPERM || errno == EBUSY || errno == EROFS) &&
           overwrite(path, &old, contents);
}

bool sight_file_replace(const char *path, const struct sight_buffer *contents, struct sight_error *err)
{
    if (contents->failed)
        return sight_fail_memory(err);
    return replace(path, contents) || sight_fail_errno(err, "cannot write %s", path);
}

bool sight_file_create(const char *path, mode_t mode, const struct sight_buffer *contents,
                       struct sight_error *err)
{
    if (contents->failed)
        return sight_fail_memory(err);
    return (fits_size_limit(contents) && rename_into_place(path, NULL, mode, contents)) ||
           sight_fail_errno(err, "cannot write %s", path);
}
