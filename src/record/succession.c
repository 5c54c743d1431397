#include "record/succession.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "os/directory.h"
#include "os/lookup.h"

// The journal has names that each end in NUL: the new recording's, then the old ones'.
#define JOURNAL ".rolling.journal"
#define UNCOMMITTED ".rolling.new"

enum {
    READ_BYTES = 4096,
    MOST_READ_BYTES = 1 << 20,
};

struct name {
    char text[NAME_MAX + 1];
};

static struct name receipts_of(const char *recording)
{
    struct name name;
    (void)snprintf(name.text, sizeof name.text, SIGHT_RECEIPTS_NAME, recording);
    return name;
}

// A missing file is an empty one.
static bool read_small(int directory_fd, const char *name, struct sight_buffer *contents)
{
    int fd = openat(directory_fd, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW);
    if (fd < 0)
        return errno == ENOENT;
    ssize_t got = -1;
    for (uint8_t *room; contents->size < MOST_READ_BYTES &&
                        (room = sight_buffer_room(contents, READ_BYTES)) &&
                        (got = read(fd, room, READ_BYTES)) > 0;)
        contents->size += (size_t)got;
    close(fd);
    return got == 0;
}

static bool is_committed(int directory_fd)
{
    return fstatat(directory_fd, UNCOMMITTED, &(struct stat){ 0 }, AT_SYMLINK_NOFOLLOW) != 0 &&
           errno == ENOENT;
}

// NULL after the last. Anyone who may write to the directory may have written the journal.
static const char *next_name(struct sight_buffer *journal, const char *name)
{
    const char *first = sight_buffer_string(journal);
    name = name ? name + strlen(name) + 1 : first;
    return !journal->failed && name < first + journal->size && !strchr(name, '/') ? name : NULL;
}

bool sight_is_succeeded(const char *directory, const char *name)
{
    struct sight_buffer journal = { 0 };
    int directory_fd = sight_lookup_open(AT_FDCWD, directory, true);
    bool listed = false;
    if (directory_fd >= 0 && read_small(directory_fd, JOURNAL, &journal) && journal.size &&
        is_committed(directory_fd)) {
        for (const char *old = next_name(&journal, NULL); old && (old = next_name(&journal, old));)
            listed |= strcmp(old, name) == 0;
    }
    if (directory_fd >= 0)
        close(directory_fd);
    sight_buffer_deinit(&journal);
    return listed;
}

static bool remove_file(int directory_fd, const char *name)
{
    return unlinkat(directory_fd, name, 0) == 0 || errno == ENOENT;
}

// Each step is made durable before the one that would make it look done.
static bool settle(int directory_fd)
{
    struct sight_buffer journal = { 0 };
    bool committed = is_committed(directory_fd);
    bool settled = read_small(directory_fd, JOURNAL, &journal);
    const char *name = next_name(&journal, NULL);
    if (settled && name && !committed)
        settled = remove_file(directory_fd, receipts_of(name).text);
    settled = settled && (!name || fsync(directory_fd) == 0);
    while (settled && committed && name && (name = next_name(&journal, name)))
        settled = remove_file(directory_fd, name) && remove_file(directory_fd, receipts_of(name).text);
    settled = settled && (!journal.size || fsync(directory_fd) == 0) && remove_file(directory_fd, JOURNAL) &&
              (committed || (fsync(directory_fd) == 0 && remove_file(directory_fd, UNCOMMITTED)));
    sight_buffer_deinit(&journal);
    return settled;
}

int sight_succession_begin(const char *directory, struct sight_error *err)
{
    int fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0 && flock(fd, LOCK_EX) == 0 && settle(fd))
        return fd;
    sight_fail_errno(err, "cannot roll up the directory %s", directory);
    if (fd >= 0)
        close(fd);
    return -1;
}

static bool write_new(int directory_fd, const char *name, const struct sight_buffer *contents, mode_t mode,
                      const struct sight_succession *succession)
{
    int fd =
        contents->failed ? -1 : openat(directory_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (fd < 0)
        return false;
    size_t written = 0;
    for (ssize_t size; written < contents->size &&
                       (size = write(fd, contents->bytes + written, contents->size - written)) > 0;)
        written += (size_t)size;
    bool whole = written == contents->size &&
                 (geteuid() == succession->owner || fchown(fd, succession->owner, succession->group) == 0) &&
                 fsync(fd) == 0;
    return close(fd) == 0 && whole;
}

bool sight_succession_commit(int directory_fd, const char *directory,
                             const struct sight_succession *succession, struct sight_error *err)
{
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/%s", directory, succession->name);
    mode_t mode = sight_directory_mode_for(path);
    struct sight_buffer journal = { 0 };
    struct sight_buffer receipts = { 0 };
    sight_buffer_append(&journal, succession->name, strlen(succession->name) + 1);
    for (size_t i = 0; i < succession->old_count; i++)
        sight_buffer_append(&journal, succession->old_names[i], strlen(succession->old_names[i]) + 1);
    bool committed =
        (read_small(directory_fd, receipts_of(succession->old_names[0]).text, &receipts) &&
         write_new(directory_fd, UNCOMMITTED, succession->contents, mode, succession) &&
         fsync(directory_fd) == 0 && write_new(directory_fd, JOURNAL, &journal, mode, succession) &&
         (!receipts.size ||
          write_new(directory_fd, receipts_of(succession->name).text, &receipts, mode, succession)) &&
         fsync(directory_fd) == 0 &&
         renameat(directory_fd, UNCOMMITTED, directory_fd, succession->name) == 0) ||
        sight_fail_errno(err, "cannot write %s", path);
    bool settled = settle(directory_fd) ||
                   (committed && sight_fail_errno(err, "cannot remove the periods that %s holds", path));
    sight_buffer_deinit(&journal);
    sight_buffer_deinit(&receipts);
    return committed && settled;
}
