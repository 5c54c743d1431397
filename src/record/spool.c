#include "record/spool.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/table.h"
#include "os/directory.h"
#include "record/succession.h"

enum {
    BLOCK_BYTES = 4096, // what the least file takes, which also bounds their number
    NAME_PART_MAX = 120,
};

struct receipt {
    uint64_t destination, parts;
};

static const char own_names[] = "2[0-9][0-9][0-9][01][0-9][0-3][0-9]T[0-9]*.[0-9][0-9][0-9]Z-*.rbsight";

static void append_part(struct sight_buffer *name, const char *text)
{
    bool parted = true;
    for (size_t i = 0; text && text[i] && i < NAME_PART_MAX; i++) {
        bool plain = isascii(text[i]) && isalnum((unsigned char)text[i]);
        if (plain)
            sight_buffer_printf(name, "%s%c", parted ? "-" : "", text[i]);
        parted = !plain;
    }
}

// Not gmtime_r, whose lock a fork could leave taken. Years here begin in March, so a leap day comes last.
static void append_time(struct sight_buffer *name, uint64_t epoch_ns)
{
    uint64_t seconds = epoch_ns / SIGHT_SECOND;
    unsigned day = (unsigned)(seconds / 86400) + 719468;
    unsigned century = (4 * day + 3) / 146097;
    day -= 146097 * century / 4;
    unsigned year = (4 * day + 3) / 1461;
    day -= 1461 * year / 4;
    unsigned month = (5 * day + 2) / 153;
    day -= (153 * month + 2) / 5;
    unsigned second = (unsigned)(seconds % 86400);
    sight_buffer_printf(name, "%u%02u%02uT%02u%02u%02u.%03uZ", 100 * century + year + (month >= 10),
                        (month + 2) % 12 + 1, day + 1, second / 3600, second / 60 % 60, second % 60,
                        (unsigned)(epoch_ns / SIGHT_MS % 1000));
}

static const char *read_time(const char *text, uint64_t *epoch_ns)
{
    struct tm time = { 0 };
    const char *point = strptime(text, "%Y%m%dT%H%M%S", &time);
    char *end = NULL;
    uint64_t ms = point && *point == '.' ? strtoull(point + 1, &end, 10) : 0;
    *epoch_ns = (uint64_t)timegm(&time) * SIGHT_SECOND + ms * SIGHT_MS;
    return end && strncmp(end, "Z-", 2) == 0 ? end + 2 : NULL;
}

bool sight_spool_read_name(const char *name, struct sight_spool_name *facts)
{
    *facts = (struct sight_spool_name){ 0 };
    const char *rest = fnmatch(own_names, name, 0) == 0 ? read_time(name, &facts->made_ns) : NULL;
    if (rest && sight_spool_is_rolled(name))
        return read_time(rest, &facts->until_ns) != NULL;
    const char *serial = rest ? strrchr(rest, '-') : NULL;
    if (!serial || strcmp(serial + 1 + strspn(serial + 1, "0123456789"), ".rbsight") != 0)
        return false;
    facts->writer = sight_hash(rest, (size_t)(serial - rest));
    return true;
}

bool sight_spool_is_rolled(const char *name)
{
    return fnmatch("*.rolled.rbsight", name, 0) == 0;
}

void sight_spool_name_rolled(struct sight_buffer *name, uint64_t from_ns, uint64_t until_ns, uint32_t random)
{
    append_time(name, from_ns);
    sight_buffer_byte(name, '-');
    append_time(name, until_ns + SIGHT_MS - 1);
    sight_buffer_printf(name, "-%08x.rolled.rbsight", random);
}

static bool create_locked(const char *path, struct sight_appender *file, struct sight_error *err)
{
    int fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, sight_directory_mode_for(path));
    if (fd < 0)
        return sight_fail_errno(err, "cannot write %s", path);
    // Others hold the lock of an empty file only for as long as it takes to see that.
    while (flock(fd, LOCK_EX) != 0 && errno == EINTR)
        ;
    bool adopted = sight_appender_adopt(file, fd, path, err);
    close(fd);
    return adopted;
}

bool sight_spool_begin(const char *directory, const char *tag, struct sight_appender *file,
                       struct sight_error *err)
{
    static _Atomic unsigned serial;
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    struct sight_buffer path = { 0 };
    sight_buffer_printf(&path, "%s/", directory);
    append_time(&path, sight_clock_ns(CLOCK_REALTIME));
    append_part(&path, host);
    sight_buffer_printf(&path, "-%d-%u", getpid(), ++serial);
    append_part(&path, tag);
    sight_buffer_text(&path, ".rbsight");
    *file = (struct sight_appender){ .fd = -1 };
    bool begun =
        sight_directory_create(directory, err) && create_locked(sight_buffer_string(&path), file, err);
    sight_buffer_deinit(&path);
    return begun;
}

// A process that has dropped its privileges could neither upload nor trim the recording that it began as
// root.
static void replace_with_own_copy(const struct sight_appender *file, off_t size)
{
    char temporary[PATH_MAX];
    if (snprintf(temporary, sizeof temporary, "%s.tmp", file->path) >= PATH_MAX)
        return;
    int fd = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, sight_directory_mode_for(file->path));
    if (fd < 0)
        return;
    off_t copied = 0;
    char piece[16 << 10];
    for (ssize_t got; copied < size; copied += got) {
        got = pread(file->fd, piece, (size_t)SIGHT_MIN(size - copied, (off_t)sizeof piece), copied);
        if (got <= 0 || write(fd, piece, (size_t)got) != got)
            break;
    }
    if (close(fd) != 0 || copied < size || rename(temporary, file->path) != 0)
        unlink(temporary);
}

void sight_spool_end(struct sight_appender *file)
{
    // Closing is not enough while a forked child has a copy of the descriptor.
    struct stat status;
    if (fstat(file->fd, &status) == 0 && status.st_dev == file->device && status.st_ino == file->inode) {
        if (!status.st_size)
            unlink(file->path);
        else if (status.st_uid == 0 && geteuid() != 0)
            replace_with_own_copy(file, status.st_size);
        flock(file->fd, LOCK_UN);
    }
    sight_appender_close(file);
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

bool sight_spool_list(const char *directory, struct sight_spool_names *names, struct sight_error *err)
{
    *names = (struct sight_spool_names){ 0 };
    DIR *listing = opendir(directory);
    if (!listing)
        return sight_fail_errno(err, "cannot read the directory %s", directory);
    bool whole = true;
    for (const struct dirent *entry; whole && (entry = readdir(listing));) {
        if (fnmatch(own_names, entry->d_name, 0) != 0)
            continue;
        char *name = SIGHT_RESERVE(names, names->count + 1) ? strdup(entry->d_name) : NULL;
        whole = name != NULL;
        if (name)
            names->items[names->count++] = name;
    }
    closedir(listing);
    if (names->count)
        qsort((void *)names->items, names->count, sizeof *names->items, compare_names);
    return whole || sight_fail_memory(err);
}

void sight_spool_names_deinit(struct sight_spool_names *names)
{
    for (size_t i = 0; i < names->count; i++)
        free(names->items[i]);
    free((void *)names->items);
    *names = (struct sight_spool_names){ 0 };
}

struct path {
    char text[PATH_MAX];
};

static struct path path_of(const char *directory, const char *name, bool receipts)
{
    struct path path;
    (void)snprintf(path.text, sizeof path.text, receipts ? "%s/" SIGHT_RECEIPTS_NAME : "%s/%s", directory,
                   name);
    return path;
}

int sight_spool_claim(const char *directory, const char *name)
{
    int fd = open(path_of(directory, name, false).text, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW);
    if (fd < 0)
        return -1;
    // An empty one that is new is about to be locked by its writer.
    struct stat status;
    if (flock(fd, LOCK_EX | LOCK_NB) == 0 && !sight_is_succeeded(directory, name) &&
        fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && status.st_nlink &&
        (status.st_size || status.st_mtime < time(NULL) - 60))
        return fd;
    sight_spool_release(fd);
    return -1;
}

void sight_spool_release(int claim)
{
    flock(claim, LOCK_UN);
    close(claim);
}

// The last note counts. Destination 0 stands for any that has had it all.
uint32_t sight_spool_parts_sent(const char *directory, const char *name, uint64_t destination)
{
    int fd = open(path_of(directory, name, true).text, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW);
    if (fd < 0)
        return 0;
    uint64_t parts = 0;
    for (struct receipt receipt; read(fd, &receipt, sizeof receipt) == sizeof receipt;) {
        if (receipt.destination == destination || (!destination && receipt.parts == SIGHT_SPOOL_ALL_PARTS))
            parts = receipt.parts;
    }
    close(fd);
    return (uint32_t)parts;
}

bool sight_spool_receipts(const char *directory, const char *name, uint64_t *likeness)
{
    *likeness = 0;
    int fd = open(path_of(directory, name, true).text, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW);
    if (fd < 0)
        return errno == ENOENT;
    struct sight_table latest = SIGHT_TABLE(struct receipt, sizeof(uint64_t));
    for (struct receipt receipt, *row; read(fd, &receipt, sizeof receipt) == sizeof receipt &&
                                       (row = sight_table_upsert(&latest, &receipt));)
        *row = receipt;
    close(fd);
    bool whole = !latest.failed;
    for (sight_id id = 1; id <= latest.last; id++) {
        const struct receipt *receipt = sight_table_row(&latest, id);
        whole &= !receipt->parts || receipt->parts == SIGHT_SPOOL_ALL_PARTS;
        *likeness += receipt->parts ? sight_hash(receipt, sizeof *receipt) : 0;
    }
    sight_table_deinit(&latest);
    return whole;
}

// They belong to the recording's owner, who reads them when trimming: a worker, whose master may be root.
static int open_receipts(const char *directory, const char *name)
{
    const int flags = O_WRONLY | O_APPEND | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW;
    struct path path = path_of(directory, name, true);
    int fd = open(path.text, flags | O_CREAT | O_EXCL, sight_directory_mode_for(path.text));
    if (fd < 0)
        return errno == EEXIST ? open(path.text, flags) : -1;
    struct stat recording;
    if (geteuid() == 0 && lstat(path_of(directory, name, false).text, &recording) == 0 &&
        recording.st_uid != 0)
        (void)!fchown(fd, recording.st_uid, recording.st_gid);
    return fd;
}

bool sight_spool_note_sent(const char *directory, const char *name, uint64_t destination, uint32_t parts,
                           struct sight_error *err)
{
    struct path path = path_of(directory, name, true);
    int fd = open_receipts(directory, name);
    struct receipt receipt = { destination, parts };
    bool noted = (fd >= 0 && write(fd, &receipt, sizeof receipt) == sizeof receipt) ||
                 sight_fail_errno(err, "cannot write %s", path.text);
    if (fd >= 0)
        close(fd);
    return noted;
}

// True when it went without having been sent.
static bool discard(const char *directory, const char *name)
{
    int claim = sight_spool_claim(directory, name);
    if (claim < 0)
        return false;
    bool unsent = sight_spool_parts_sent(directory, name, 0) != SIGHT_SPOOL_ALL_PARTS;
    bool removed = unlink(path_of(directory, name, false).text) == 0;
    if (removed)
        unlink(path_of(directory, name, true).text);
    sight_spool_release(claim);
    return removed && unsent;
}

uint64_t sight_spool_bytes_taken(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0 ? SIGHT_MAX((uint64_t)status.st_size, (uint64_t)BLOCK_BYTES) : 0;
}

uint64_t sight_spool_bytes(const char *directory)
{
    struct sight_spool_names names;
    sight_spool_list(directory, &names, NULL);
    uint64_t bytes = 0;
    SIGHT_EACH (name, &names)
        bytes += sight_spool_bytes_taken(path_of(directory, *name, false).text);
    sight_spool_names_deinit(&names);
    return bytes;
}

size_t sight_spool_trim(const char *directory, uint64_t max_bytes)
{
    struct sight_spool_names names;
    sight_spool_list(directory, &names, NULL);
    uint64_t bytes = 0;
    size_t unsent = 0;
    for (size_t i = names.count; i--;) {
        bytes += sight_spool_bytes_taken(path_of(directory, names.items[i], false).text);
        unsent += bytes > max_bytes && discard(directory, names.items[i]);
    }
    sight_spool_names_deinit(&names);
    return unsent;
}
