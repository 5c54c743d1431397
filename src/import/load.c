#include "import/load.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/gzip.h"
#include "import/import.h"
#include "profile/chunk.h"
#include "profile/reader.h"

enum {
    READ_BYTES = 64 << 10
};

static bool too_big(const char *path, struct sight_error *err)
{
    sight_fail(err, SIGHT_INVALID, "%s is larger than the limit of %d MiB", path,
               SIGHT_INPUT_BYTES_MAX >> 20);
    return sight_advise(err, "Record for a shorter time, or at a lower rate.");
}

// Read and not mapped: a file may be a pipe, or be truncated by a new run meanwhile.
static bool read_all(int fd, const char *path, struct sight_buffer *contents, struct sight_error *err)
{
    struct stat status;
    if (fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && status.st_size > SIGHT_INPUT_BYTES_MAX)
        return too_big(path, err);
    while (contents->size <= SIGHT_INPUT_BYTES_MAX) {
        uint8_t *room = sight_buffer_room(contents, READ_BYTES);
        if (!room)
            return sight_fail_memory(err);
        ssize_t size = read(fd, room, READ_BYTES);
        if (size == 0)
            return true;
        if (size > 0)
            contents->size += (size_t)size;
        else if (errno != EINTR)
            return sight_fail_errno(err, "cannot read %s", path);
    }
    return too_big(path, err);
}

static bool read_file(const char *path, struct sight_buffer *contents, struct sight_error *err)
{
    if (strcmp(path, "-") == 0)
        return read_all(STDIN_FILENO, path, contents, err);
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0)
        return sight_fail_errno(err, "cannot read %s", path);
    bool done = read_all(fd, path, contents, err);
    close(fd);
    return done;
}

static bool is_rbspy(struct sight_cursor bytes)
{
    return bytes.at && bytes.left >= 8 && memcmp(bytes.at, "rbspy0", 6) == 0 && bytes.at[7] == '\n';
}

static bool read_rbspy(const struct sight_import *import, struct sight_cursor bytes, bool cut,
                       struct sight_error *err)
{
    char version = (char)sight_cursor_take(&bytes, 8).at[6];
    if (version != '2')
        return sight_fail(err, SIGHT_UNSUPPORTED, "it is an rbspy file of layout %c, and only 2 is read",
                          version) ||
               sight_advise(err, "Convert it with `rbspy report --format collapsed`.");
    return sight_rbspy_read(import, bytes, cut, err);
}

// Formats are told by their contents, whatever the file is called.
static bool read_unpacked(const struct sight_import *import, struct sight_cursor bytes, bool cut,
                          struct sight_error *err)
{
    if (is_rbspy(bytes))
        return read_rbspy(import, bytes, cut, err);
    if (cut)
        return sight_fail(err, SIGHT_INVALID, "its gzip data ends early");
    if (!bytes.left)
        return sight_fail(err, SIGHT_INVALID, "the file is empty");
    if (sight_chunk_recognize(bytes.at, bytes.left))
        return sight_recording_read(import->profile, bytes.at, bytes.left, err);
    if (sight_pprof_recognize(bytes))
        return sight_pprof_read(import, bytes, err);
    return sight_collapsed_read(import, bytes, err);
}

static bool read_contents(const struct sight_import *import, const struct sight_buffer *contents,
                          struct sight_error *err)
{
    if (!sight_gzip_recognize(contents->bytes, contents->size))
        return read_unpacked(import, sight_cursor_over(contents->bytes, contents->size), false, err);
    struct sight_buffer plain = { 0 };
    bool cut;
    bool done = sight_gunzip(contents->bytes, contents->size, SIGHT_INPUT_BYTES_MAX, &plain, &cut, err) &&
                read_unpacked(import, sight_cursor_over(plain.bytes, plain.size), cut, err);
    sight_buffer_deinit(&plain);
    return done;
}

// Some exports spell out every stack, so without a limit a small file could ask for an endless one.
static bool check_depth(const struct sight_catalog *catalog, struct sight_error *err)
{
    uint32_t *depths = calloc((size_t)catalog->stacks.last + 1, sizeof *depths);
    if (!depths)
        return sight_fail_memory(err);
    uint32_t deepest = 0;
    for (sight_id id = 1; id <= catalog->stacks.last; id++) {
        depths[id] = depths[sight_stack_at(catalog, id).parent] + 1;
        deepest = SIGHT_MAX(deepest, depths[id]);
    }
    free(depths);
    return deepest <= SIGHT_INPUT_DEPTH_MAX ||
           sight_fail(err, SIGHT_INVALID, "a stack has %u frames, more than the limit of %d", deepest,
                      SIGHT_INPUT_DEPTH_MAX);
}

static bool name_file(const char *path, struct sight_error *err)
{
    if (!err)
        return false;
    struct sight_error cause = *err;
    sight_fail(err, cause.code, "%s: %s", path, cause.message);
    return sight_advise(err, "%s", cause.advice);
}

static bool load_file(struct sight_profile *profile, const char *path, size_t serial, struct sight_error *err)
{
    const char *slash = strrchr(path, '/');
    struct sight_import import = { .profile = profile, .title = slash ? slash + 1 : path, .serial = serial };
    struct sight_buffer contents = { 0 };
    bool done =
        read_file(path, &contents, err) && (read_contents(&import, &contents, err) || name_file(path, err));
    sight_buffer_deinit(&contents);
    return done && (!sight_profile_failed(profile) || sight_fail_memory(err));
}

struct file_identity {
    uint64_t device, inode;
};

// Shell patterns that overlap name a file twice, and its time must not count twice.
static bool is_repeat(struct sight_table *seen, const char *path)
{
    struct stat status;
    if (strcmp(path, "-") == 0 || stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return false;
    sight_id last = seen->last;
    sight_id id = sight_table_intern(seen, &(struct file_identity){ status.st_dev, status.st_ino });
    return id && id <= last;
}

static bool load_files(struct sight_profile *profile, char *const *paths, size_t count,
                       struct sight_error *err)
{
    struct sight_table seen = SIGHT_SET(struct file_identity);
    bool done = true;
    for (size_t i = 0; done && i < count; i++)
        done = is_repeat(&seen, paths[i]) || load_file(profile, paths[i], i, err);
    done = done && (!seen.failed || sight_fail_memory(err));
    sight_table_deinit(&seen);
    return done;
}

// A file without dates starts with the earliest one that has them, and not in 1970.
static void date_undated(struct sight_profile *profile)
{
    uint64_t earliest = UINT64_MAX;
    bool undated = false;
    for (sight_id id = 1; id <= profile->processes.last; id++) {
        uint64_t started_ns = sight_process_at(profile, id)->started_ns;
        earliest = started_ns ? SIGHT_MIN(earliest, started_ns) : earliest;
        undated |= !started_ns;
    }
    if (!undated || earliest == UINT64_MAX)
        return;
    SIGHT_EACH (event, &profile->events)
        event->time_ns += sight_process_at(profile, event->process)->started_ns ? 0 : earliest;
    for (sight_id id = 1; id <= profile->processes.last; id++) {
        struct sight_process *process = sight_process_at(profile, id);
        if (!process->started_ns) {
            process->started_ns = earliest;
            process->ended_ns += earliest;
        }
    }
}

bool sight_profile_load(struct sight_profile *profile, char *const *paths, size_t count,
                        struct sight_error *err)
{
    if (!sight_profile_init(profile))
        return sight_fail_memory(err);
    if (!load_files(profile, paths, count, err))
        return false;
    date_undated(profile);
    sight_profile_finish(profile);
    return check_depth(&profile->catalog, err);
}
