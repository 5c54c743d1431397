#include "history/survey.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "profile/chunk.h"
#include "profile/step.h"

enum {
    SEARCH_BYTES = 64 << 10,
    MARKER_BYTES = 8,
};

struct walk {
    int fd;
    struct sight_survey *survey;
    struct sight_table *rolled_streams;
    struct sight_table streams;
    struct sight_buffer bytes, records;
    bool in_holds; // the last chunk had nothing but what a roll-up holds
};

static bool read_at(struct walk *walk, uint64_t offset, size_t size)
{
    walk->bytes.size = 0;
    uint8_t *room = sight_buffer_room(&walk->bytes, size);
    ssize_t got = room ? pread(walk->fd, room, size, (off_t)offset) : 0;
    walk->bytes.size = got > 0 ? (size_t)got : 0;
    return walk->bytes.size == size;
}

static void read_rolled(struct sight_survey *survey, struct sight_cursor record)
{
    sight_cursor_varint(&record);
    sight_cursor_varint(&record);
    uint64_t step = sight_cursor_varint(&record);
    uint64_t exactness = sight_cursor_varint(&record);
    survey->grain.step = SIGHT_MAX(survey->grain.step, (unsigned)SIGHT_MIN(step, (uint64_t)SIGHT_STEP_LAST));
    survey->grain.exactness =
        SIGHT_MAX(survey->grain.exactness, (unsigned)SIGHT_MIN(exactness, (uint64_t)SIGHT_EXACT_TOTALS));
}

static void read_records(struct walk *walk, const struct sight_chunk *chunk)
{
    struct sight_survey *survey = walk->survey;
    struct sight_cursor records = sight_cursor_over(walk->records.bytes, walk->records.size);
    while (records.left) {
        uint64_t type = sight_cursor_varint(&records);
        struct sight_cursor record = sight_cursor_take(&records, sight_cursor_varint(&records));
        if (type == SIGHT_RECORD_PROCESS) {
            for (size_t skipped = 0; skipped < 3; skipped++)
                sight_cursor_varint(&record);
            uint64_t started_ns = sight_cursor_varint(&record) + chunk->epoch_ns - chunk->monotonic_ns;
            survey->span.from_ns = SIGHT_MIN(survey->span.from_ns, started_ns);
            survey->readable = true;
        } else if (type == SIGHT_RECORD_ROLLED) {
            read_rolled(survey, record);
        } else if (type == SIGHT_RECORD_HOLDS) {
            while (walk->rolled_streams && record.left)
                sight_table_intern(walk->rolled_streams,
                                   &(uint64_t){ sight_cursor_fixed(&record, sizeof(uint64_t)) });
        } else {
            walk->in_holds = false;
            return;
        }
    }
    walk->in_holds = chunk->version == SIGHT_FORMAT_ROLLED;
}

// A stream's first chunk says when it began, and a roll-up begins with its earliest process.
static void visit(struct walk *walk, uint64_t offset, size_t size, struct sight_chunk *chunk)
{
    struct sight_survey *survey = walk->survey;
    sight_id known = walk->streams.last;
    survey->span.to_ns = SIGHT_MAX(survey->span.to_ns, chunk->epoch_ns);
    if ((sight_table_intern(&walk->streams, &chunk->stream) <= known && !walk->in_holds) ||
        size > SIGHT_CHUNK_HEADER_BYTES + SIGHT_CHUNK_RECORDS_MAX || !read_at(walk, offset, size))
        return;
    struct sight_cursor input = sight_cursor_over(walk->bytes.bytes, size);
    if (sight_chunk_next(&input, 0, chunk, &walk->records, &(uint64_t){ 0 }))
        read_records(walk, chunk);
    else
        survey->span.from_ns = SIGHT_MIN(survey->span.from_ns, chunk->epoch_ns);
}

static uint64_t skip_damage(struct walk *walk, uint64_t offset)
{
    bool more = read_at(walk, offset + 1, SEARCH_BYTES);
    const uint8_t *found = sight_chunk_find(walk->bytes.bytes, walk->bytes.size);
    if (found)
        return offset + 1 + (uint64_t)(found - walk->bytes.bytes);
    return more ? offset + SEARCH_BYTES - MARKER_BYTES : walk->survey->bytes;
}

static bool walk_chunks(struct walk *walk, bool only_rolled)
{
    for (uint64_t offset = 0; read_at(walk, offset, SIGHT_CHUNK_HEADER_BYTES);) {
        struct sight_chunk chunk;
        size_t size = sight_chunk_measure(walk->bytes.bytes, &chunk);
        if (size ? chunk.version > SIGHT_FORMAT_VERSION : !offset)
            return false;
        if (only_rolled && !offset && chunk.version != SIGHT_FORMAT_ROLLED)
            return false;
        if (!size || size > SIGHT_EXCESS(walk->survey->bytes, offset)) {
            offset = skip_damage(walk, offset);
            continue;
        }
        visit(walk, offset, size, &chunk);
        offset += size;
    }
    return walk->streams.last != 0;
}

bool sight_survey_file(struct sight_survey *survey, const char *path, bool only_rolled,
                       struct sight_table *rolled_streams)
{
    *survey = (struct sight_survey){ 0 };
    // To open a pipe would disturb its writer.
    struct stat status;
    if (stat(path, &status) != 0)
        return false;
    if (!S_ISREG(status.st_mode))
        return true;
    struct walk walk = { open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK), survey, rolled_streams,
                         .streams = SIGHT_SET(uint64_t) };
    if (walk.fd < 0)
        return false;
    *survey = (struct sight_survey){ .span = { UINT64_MAX, 0 }, .bytes = (uint64_t)status.st_size };
    if (!walk_chunks(&walk, only_rolled) || survey->span.from_ns > survey->span.to_ns)
        *survey = (struct sight_survey){ .bytes = survey->bytes };
    close(walk.fd);
    sight_table_deinit(&walk.streams);
    sight_buffer_deinit(&walk.bytes);
    sight_buffer_deinit(&walk.records);
    return true;
}
