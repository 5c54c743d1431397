#include "import/load.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/gzip.h"
#include "import/dump/dump.h"
#include "import/import.h"
#include "profile/chunk.h"
#include "profile/reader.h"

enum {
    READ_BYTES = 64 << 10,
    PIECE_BYTES = SIGHT_READER_RESERVE_BYTES + (8 << 20), // of a recording, in memory at once
};

static bool too_big(const char *path, struct sight_error *err)
{
    sight_fail(err, SIGHT_INVALID, "%s is larger than the limit of %d MiB", path,
               SIGHT_INPUT_BYTES_MAX >> 20);
    return sight_advise(err, "Record for a shorter time, or at a lower rate.");
}

struct source {
    int fd;
    const char *path;
    struct sight_buffer bytes;
    bool ended;
};

// Read and not mapped: a file may be a pipe, or be truncated by a new run meanwhile.
static bool read_up_to(struct source *source, size_t size, struct sight_error *err)
{
    while (!source->ended && source->bytes.size < size) {
        uint8_t *room = sight_buffer_room(&source->bytes, READ_BYTES);
        if (!room)
            return sight_fail_memory(err);
        ssize_t got = read(source->fd, room, READ_BYTES);
        if (got < 0 && errno != EINTR)
            return sight_fail_errno(err, "cannot read %s", source->path);
        source->bytes.size += got > 0 ? (size_t)got : 0;
        source->ended = got == 0;
    }
    return true;
}

static bool read_rest(struct source *source, struct sight_error *err)
{
    struct stat status;
    if (fstat(source->fd, &status) == 0 && S_ISREG(status.st_mode) && status.st_size > SIGHT_INPUT_BYTES_MAX)
        return too_big(source->path, err);
    return read_up_to(source, (size_t)SIGHT_INPUT_BYTES_MAX + 1, err) &&
           (source->ended || too_big(source->path, err));
}

static bool read_chunks(struct sight_loading *loading, struct sight_reader *reader,
                        struct sight_cursor *input, bool more_follows)
{
    while (sight_reader_next(reader, input, more_follows)) {
        if (loading->digest && !loading->digest(loading->context, reader))
            return false;
    }
    return true;
}

static bool read_recording(struct sight_loading *loading, struct sight_cursor bytes, struct sight_error *err)
{
    struct sight_reader *reader = sight_reader_create(loading->profile);
    bool digested = reader && read_chunks(loading, reader, &bytes, false);
    return sight_reader_finish(reader, err) && (digested || sight_fail_memory(err));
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
static bool read_unpacked(struct sight_loading *loading, const struct sight_import *import,
                          struct sight_cursor bytes, bool cut, struct sight_error *err)
{
    if (is_rbspy(bytes))
        return read_rbspy(import, bytes, cut, err);
    if (cut)
        return sight_fail(err, SIGHT_INVALID, "its gzip data ends early");
    if (!bytes.left)
        return sight_fail(err, SIGHT_INVALID, "the file is empty");
    if (sight_chunk_recognize(bytes.at, bytes.left))
        return read_recording(loading, bytes, err);
    return sight_foreign_read(import, bytes, err);
}

static bool read_contents(struct sight_loading *loading, const struct sight_import *import,
                          const struct sight_buffer *contents, struct sight_error *err)
{
    if (!sight_gzip_recognize(contents->bytes, contents->size))
        return read_unpacked(loading, import, sight_cursor_over(contents->bytes, contents->size), false, err);
    struct sight_buffer plain = { 0 };
    bool cut;
    bool done = sight_gunzip(contents->bytes, contents->size, SIGHT_INPUT_BYTES_MAX, &plain, &cut, err) &&
                read_unpacked(loading, import, sight_cursor_over(plain.bytes, plain.size), cut, err);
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

static bool is_long_recording(const struct source *source)
{
    const struct sight_buffer *start = &source->bytes;
    return !source->ended && !sight_gzip_recognize(start->bytes, start->size) &&
           !is_rbspy(sight_cursor_over(start->bytes, start->size)) &&
           sight_chunk_recognize(start->bytes, start->size);
}

static bool read_in_pieces(struct sight_loading *loading, struct source *source, struct sight_error *err)
{
    struct sight_reader *reader = sight_reader_create(loading->profile);
    bool whole = reader || sight_fail_memory(err);
    while (whole && source->bytes.size) {
        struct sight_cursor input = sight_cursor_over(source->bytes.bytes, source->bytes.size);
        whole = read_chunks(loading, reader, &input, !source->ended) || sight_fail_memory(err);
        memmove(source->bytes.bytes, input.at, input.left);
        source->bytes.size = input.left;
        whole = whole && read_up_to(source, PIECE_BYTES, err);
    }
    return (sight_reader_finish(reader, whole ? err : NULL) || (whole && name_file(source->path, err))) &&
           whole;
}

static bool read_source(struct sight_loading *loading, struct source *source, struct sight_error *err)
{
    const char *slash = strrchr(source->path, '/');
    struct sight_import import = { loading->profile, slash ? slash + 1 : source->path, loading->files++ };
    if (!read_up_to(source, PIECE_BYTES, err))
        return false;
    if (sight_dump_recognize(&source->bytes))
        return sight_dump_read(&import, source->fd, &source->bytes, err) || name_file(source->path, err);
    if (is_long_recording(source))
        return read_in_pieces(loading, source, err);
    return read_rest(source, err) &&
           (read_contents(loading, &import, &source->bytes, err) || name_file(source->path, err));
}

// Shell patterns that overlap name a file twice, and its time must not count twice. A period that roll-up
// removes meanwhile may leave its inode to a later one, which its time then tells apart.
static bool is_repeat(struct sight_table *seen, int fd)
{
    struct stat status;
    if (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode))
        return false;
    sight_id last = seen->last;
    uint64_t identity[] = { status.st_dev, status.st_ino, (uint64_t)status.st_mtime };
    sight_id id = sight_table_intern(seen, identity);
    return id && id <= last;
}

bool sight_loading_begin(struct sight_loading *loading, struct sight_profile *profile,
                         struct sight_error *err)
{
    *loading = (struct sight_loading){ .profile = profile, .seen = SIGHT_SET(uint64_t[3]) };
    return sight_profile_init(profile) || sight_fail_memory(err);
}

bool sight_loading_add(struct sight_loading *loading, const char *path, struct sight_error *err)
{
    bool is_stdin = strcmp(path, "-") == 0;
    struct source source = { is_stdin ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY),
                             .path = path };
    if (source.fd < 0)
        return sight_fail_errno(err, "cannot read %s", path);
    bool done = (!is_stdin && is_repeat(&loading->seen, source.fd)) || read_source(loading, &source, err);
    if (!is_stdin)
        close(source.fd);
    sight_buffer_deinit(&source.bytes);
    return done && ((!sight_profile_failed(loading->profile) && !loading->seen.failed &&
                     (!loading->digest || loading->digest(loading->context, NULL))) ||
                    sight_fail_memory(err));
}

void sight_loading_deinit(struct sight_loading *loading)
{
    sight_table_deinit(&loading->seen);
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

bool sight_loading_finish(struct sight_loading *loading, struct sight_error *err)
{
    date_undated(loading->profile);
    sight_profile_finish(loading->profile);
    return check_depth(&loading->profile->catalog, err);
}

bool sight_profile_load(struct sight_profile *profile, char *const *paths, size_t count,
                        struct sight_error *err)
{
    struct sight_loading loading;
    bool done = sight_loading_begin(&loading, profile, err);
    for (size_t i = 0; done && i < count; i++)
        done = sight_loading_add(&loading, paths[i], err);
    done = done && sight_loading_finish(&loading, err);
    sight_loading_deinit(&loading);
    return done;
}

bool sight_profile_load_bytes(struct sight_profile *profile, const void *bytes, size_t size,
                              struct sight_error *err)
{
    struct sight_loading loading;
    bool done = sight_loading_begin(&loading, profile, err) &&
                read_recording(&loading, sight_cursor_over(bytes, size), err) &&
                sight_loading_finish(&loading, err);
    sight_loading_deinit(&loading);
    return done;
}
