// The lines of a file that is too large to hold, and may be gzipped.
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"
#include "base/error.h"
#include "base/zlib.h"

struct sight_dump_lines {
    int fd;
    struct sight_buffer *packed; // borrowed; what has been read and not unpacked
    size_t packed_used;
    struct sight_buffer text;
    size_t text_used, text_searched;
    z_stream gzip;
    bool is_gzipped, file_ended, member_ended, ended;
    uint64_t number, bytes; // of the lines so far
};

// `start` has what was read from `fd` already. Deinit is due.
void sight_dump_lines_init(struct sight_dump_lines *lines, int fd, struct sight_buffer *start);
void sight_dump_lines_deinit(struct sight_dump_lines *lines);
// Gives the next line with its newline, if it has one. It is valid until the next call, and empty at the end.
bool sight_dump_lines_next(struct sight_dump_lines *lines, struct sight_cursor *line,
                           struct sight_error *err);
// At the end: whether gzip data stopped in the middle.
bool sight_dump_lines_were_cut(const struct sight_dump_lines *lines);
// Copies the first `size` bytes that `start` holds or unpacks to, and gives their number.
size_t sight_dump_lines_peek(const struct sight_buffer *start, uint8_t *out, size_t size);
