#include "os/replace.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "os/entry.h"

enum {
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

// Where the owner cannot be kept, the group bits would open the file to another group.
static void inherit_access(int fd, const struct stat *old)
{
    bool same_group = fchown(fd, old->st_uid, old->st_gid) == 0 || fchown(fd, (uid_t)-1, old->st_gid) == 0;
    fchmod(fd, old->st_mode & (same_group ? 0777 : 0707));
}

// Whether the entry is a file or stream that the user means. Anything else there is simply replaced.
static bool is_meant(const struct sight_entry *entry, const struct sight_file_options *options)
{
    return entry->exists && !options->mode && (!entry->planted || entry->status.st_uid == options->owner) &&
           (!options->own_name || S_ISREG(entry->status.st_mode));
}

static bool is_stream(const struct sight_entry *entry, const struct sight_file_options *options)
{
    return is_meant(entry, options) && !S_ISREG(entry->status.st_mode);
}

// A new file under a temporary name, beside the one that it will replace.
struct draft {
    int fd;
    char name[48];
};

static bool begin_draft(struct draft *draft, const struct sight_entry *entry,
                        const struct sight_file_options *options)
{
    bool inherits = is_meant(entry, options);
    if (entry->in_procfs)
        return fail_with(EROFS);
    if (inherits && faccessat(entry->directory, entry->name, W_OK, AT_EACCESS) != 0)
        return false;
    mode_t mode = options->mode ? options->mode : 0666;
    for (int attempt = 0; attempt < TEMPORARY_TRIES; attempt++) {
        (void)snprintf(draft->name, sizeof draft->name, ".rbsight-%d-%d.tmp", (int)getpid(), attempt);
        draft->fd = openat(entry->directory, draft->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                           inherits ? 0600 : mode);
        if (draft->fd >= 0 || errno != EEXIST)
            break;
    }
    if (draft->fd < 0)
        return false;
    if (inherits)
        inherit_access(draft->fd, &entry->status);
    else if (options->owner)
        (void)!fchown(draft->fd, options->owner, options->group);
    return true;
}

static bool put_in_place(const struct draft *draft, const struct sight_entry *entry, bool whole)
{
    if (whole && renameat(entry->directory, draft->name, entry->directory, entry->name) == 0)
        return true;
    int cause = errno;
    unlinkat(entry->directory, draft->name, 0);
    return fail_with(cause);
}

// After a failure: the file may be one that can be written but not replaced, such as a mount point, or one in
// a read-only directory.
static bool may_write_in_place(const struct sight_entry *entry, const struct sight_file_options *options)
{
    return is_meant(entry, options) &&
           (errno == EACCES || errno == EPERM || errno == EBUSY || errno == EROFS);
}

// Reserving the room first keeps a full disk from destroying the file.
static bool overwrite(const struct sight_entry *entry, const struct sight_buffer *contents)
{
    int fd = sight_entry_open(entry, O_WRONLY);
    if (fd < 0)
        return false;
    off_t size = (off_t)contents->size;
    off_t old_size = entry->status.st_size;
    int cause = size > old_size ? posix_fallocate(fd, old_size, size - old_size) : 0;
    if (cause)
        return close_after(fd, ftruncate(fd, old_size) == 0 && fail_with(cause));
    return close_after(fd, write_all(fd, contents) && ftruncate(fd, size) == 0);
}

// Writing past the limit would end the process with SIGXFSZ.
static bool fits_size_limit(const struct sight_buffer *contents)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) != 0 || contents->size <= limit.rlim_cur || fail_with(EFBIG);
}

static bool write_draft(const struct draft *draft, const struct sight_buffer *contents)
{
    return close_after(draft->fd,
                       write_all(draft->fd, contents) && (fsync(draft->fd) == 0 || errno == EINVAL));
}

static bool replace(const struct sight_entry *entry, const struct sight_file_options *options,
                    const struct sight_buffer *contents)
{
    // Opening it anew would lose its position.
    int own = sight_entry_descriptor(entry);
    if (own >= 0)
        return write_all(own, contents);
    if (is_stream(entry, options)) {
        int fd = sight_entry_open(entry, O_WRONLY);
        return fd >= 0 && close_after(fd, write_all(fd, contents));
    }
    if (!fits_size_limit(contents))
        return false;
    struct draft draft;
    return (begin_draft(&draft, entry, options) &&
            put_in_place(&draft, entry, write_draft(&draft, contents))) ||
           (may_write_in_place(entry, options) && overwrite(entry, contents));
}

bool sight_file_replace_with(const char *path, const struct sight_file_options *options,
                             const struct sight_buffer *contents, struct sight_error *err)
{
    if (contents->failed)
        return sight_fail_memory(err);
    // By name, because /proc may be missing.
    if (strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0)
        return write_all(STDOUT_FILENO, contents) || sight_fail_errno(err, "cannot write %s", path);
    struct sight_entry entry;
    bool replaced = sight_entry_find(&entry, path, !options->own_name, err) &&
                    (replace(&entry, options, contents) || sight_fail_errno(err, "cannot write %s", path));
    sight_entry_deinit(&entry);
    return replaced;
}

bool sight_file_replace(const char *path, const struct sight_buffer *contents, struct sight_error *err)
{
    return sight_file_replace_with(path, &(struct sight_file_options){ 0 }, contents, err);
}

bool sight_file_create(const char *path, mode_t mode, const struct sight_buffer *contents,
                       struct sight_error *err)
{
    return sight_file_replace_with(path, &(struct sight_file_options){ .own_name = true, .mode = mode },
                                   contents, err);
}

static int renew(const struct sight_entry *entry, const struct sight_file_options *options)
{
    if (is_stream(entry, options))
        return sight_entry_open(entry, O_WRONLY | O_NONBLOCK);
    struct draft draft;
    if (begin_draft(&draft, entry, options)) {
        if (put_in_place(&draft, entry, true))
            return draft.fd;
        close_after(draft.fd, false);
    }
    return may_write_in_place(entry, options) ? sight_entry_open(entry, O_WRONLY | O_TRUNC) : -1;
}

int sight_file_renew(const char *path, const struct sight_file_options *options, bool *created,
                     struct sight_error *err)
{
    struct sight_entry entry;
    int fd = -1;
    if (sight_entry_find(&entry, path, !options->own_name, err) && (fd = renew(&entry, options)) < 0)
        sight_fail_errno(err, "cannot write %s", path);
    *created = fd >= 0 && !entry.exists && !entry.linked;
    sight_entry_deinit(&entry);
    return fd;
}
