#include "import/dump/lines.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/array.h"
#include "base/gzip.h"
#include "import/import.h"

enum {
    GZIP_WINDOW_BITS = 15 + 16,
    PIECE_BYTES = 256 << 10,
};

size_t sight_dump_lines_peek(const struct sight_buffer *start, uint8_t *out, size_t size)
{
    if (!sight_gzip_recognize(start->bytes, start->size)) {
        size = SIGHT_MIN(size, start->size);
        if (size)
            memcpy(out, start->bytes, size);
        return size;
    }
    z_stream gzip = { .next_in = start->bytes,
                      .avail_in = (unsigned)SIGHT_MIN(start->size, (size_t)PIECE_BYTES),
                      .next_out = out,
                      .avail_out = (unsigned)size };
    if (inflateInit2(&gzip, GZIP_WINDOW_BITS) == Z_OK)
        inflate(&gzip, Z_NO_FLUSH);
    inflateEnd(&gzip);
    return size - gzip.avail_out;
}

void sight_dump_lines_init(struct sight_dump_lines *lines, int fd, struct sight_buffer *start)
{
    *lines = (struct sight_dump_lines){ .fd = fd,
                                        .packed = start,
                                        .is_gzipped = sight_gzip_recognize(start->bytes, start->size) };
    lines->text.failed = lines->is_gzipped && inflateInit2(&lines->gzip, GZIP_WINDOW_BITS) != Z_OK;
}

void sight_dump_lines_deinit(struct sight_dump_lines *lines)
{
    if (lines->is_gzipped)
        inflateEnd(&lines->gzip);
    sight_buffer_deinit(&lines->text);
}

static bool read_piece(struct sight_dump_lines *lines, struct sight_error *err)
{
    lines->packed->size = lines->packed_used = 0;
    uint8_t *room = sight_buffer_room(lines->packed, PIECE_BYTES);
    if (!room)
        return sight_fail_memory(err);
    ssize_t got = read(lines->fd, room, PIECE_BYTES);
    lines->packed->size = got > 0 ? (size_t)got : 0;
    lines->file_ended = got == 0;
    return got >= 0 || errno == EINTR || sight_fail_errno(err, "cannot read it");
}

static bool unpack(struct sight_dump_lines *lines, size_t size, uint8_t *room, struct sight_error *err)
{
    z_stream *gzip = &lines->gzip;
    if (lines->member_ended && size)
        inflateReset(gzip);
    gzip->next_in = lines->packed->bytes + lines->packed_used;
    gzip->avail_in = (unsigned)size;
    gzip->next_out = room;
    gzip->avail_out = PIECE_BYTES;
    int status = inflate(gzip, Z_NO_FLUSH);
    lines->packed_used += size - gzip->avail_in;
    lines->text.size += PIECE_BYTES - gzip->avail_out;
    lines->member_ended = status == Z_STREAM_END;
    lines->ended = lines->file_ended && gzip->avail_out == PIECE_BYTES;
    return status == Z_OK || status == Z_STREAM_END || status == Z_BUF_ERROR ||
           sight_fail(err, SIGHT_INVALID, "its gzip data is damaged");
}

static bool add_text(struct sight_dump_lines *lines, struct sight_error *err)
{
    struct sight_buffer *text = &lines->text;
    if (lines->text_used)
        memmove(text->bytes, text->bytes + lines->text_used, text->size -= lines->text_used);
    lines->text_used = 0;
    lines->text_searched = text->size;
    if (text->size > SIGHT_INPUT_BYTES_MAX)
        return sight_fail(err, SIGHT_INVALID, "line %" PRIu64 " is longer than the limit of %d MiB",
                          lines->number + 1, SIGHT_INPUT_BYTES_MAX >> 20);
    if (lines->packed_used == lines->packed->size && !lines->file_ended && !read_piece(lines, err))
        return false;
    size_t size = SIGHT_MIN(lines->packed->size - lines->packed_used, (size_t)PIECE_BYTES);
    uint8_t *room = sight_buffer_room(text, PIECE_BYTES);
    if (!room)
        return sight_fail_memory(err);
    if (lines->is_gzipped)
        return unpack(lines, size, room, err);
    sight_buffer_append(text, lines->packed->bytes + lines->packed_used, size);
    lines->packed_used += size;
    lines->ended = lines->file_ended;
    return true;
}

bool sight_dump_lines_next(struct sight_dump_lines *lines, struct sight_cursor *line, struct sight_error *err)
{
    struct sight_buffer *text = &lines->text;
    const uint8_t *newline = NULL;
    for (;;) {
        if (lines->text_searched < text->size)
            newline = memchr(text->bytes + lines->text_searched, '\n', text->size - lines->text_searched);
        if (newline || lines->ended)
            break;
        if (!add_text(lines, err))
            return false;
    }
    size_t end = newline ? (size_t)(newline + 1 - text->bytes) : text->size;
    *line = sight_cursor_over(text->bytes + lines->text_used, end - lines->text_used);
    lines->text_used = lines->text_searched = end;
    lines->number += line->left != 0;
    lines->bytes += line->left;
    return true;
}

bool sight_dump_lines_were_cut(const struct sight_dump_lines *lines)
{
    return lines->is_gzipped && !lines->member_ended;
}
