#include "base/gzip.h"

#include <string.h>

#include "base/array.h"
#include "base/zlib.h"

enum {
    GZIP_WINDOW_BITS = 15 + 16,
    MEMORY_LEVEL = 8,
    STEP_BYTES = 1 << 16,
    // Higher levels take several times as long on profiles, to save about a tenth.
    LEVEL = 2,
};

// zlib counts in 32 bits, so it gets its input and its room in steps.
static bool prepare_step(z_stream *stream, const uint8_t *end, struct sight_buffer *out)
{
    stream->avail_in = (unsigned)SIGHT_MIN(end - stream->next_in, STEP_BYTES);
    stream->next_out = sight_buffer_room(out, STEP_BYTES);
    stream->avail_out = STEP_BYTES;
    return stream->next_out != NULL;
}

void sight_gzip(const struct sight_buffer *plain, struct sight_buffer *out)
{
    z_stream stream = { .next_in = plain->size ? plain->bytes : (const uint8_t *)"" };
    const uint8_t *end = stream.next_in + plain->size;
    int status = deflateInit2(&stream, LEVEL, Z_DEFLATED, GZIP_WINDOW_BITS, MEMORY_LEVEL, Z_DEFAULT_STRATEGY);
    while (status == Z_OK && prepare_step(&stream, end, out)) {
        status = deflate(&stream, stream.next_in + stream.avail_in == end ? Z_FINISH : Z_NO_FLUSH);
        out->size += STEP_BYTES - stream.avail_out;
    }
    deflateEnd(&stream);
    out->failed |= plain->failed || status != Z_STREAM_END;
}

bool sight_gzip_recognize(const void *bytes, size_t size)
{
    return size >= 2 && memcmp(bytes, "\x1f\x8b", 2) == 0;
}

bool sight_gunzip(const void *bytes, size_t size, size_t limit, struct sight_buffer *out, bool *cut,
                  struct sight_error *err)
{
    z_stream stream = { .next_in = bytes };
    const uint8_t *end = stream.next_in + size;
    int status = inflateInit2(&stream, GZIP_WINDOW_BITS);
    while (status == Z_OK && out->size <= limit && prepare_step(&stream, end, out)) {
        status = inflate(&stream, Z_NO_FLUSH);
        out->size += STEP_BYTES - stream.avail_out;
        if (status == Z_STREAM_END && sight_gzip_recognize(stream.next_in, (size_t)(end - stream.next_in)))
            status = inflateReset(&stream);
    }
    inflateEnd(&stream);
    *cut = status == Z_BUF_ERROR;
    if (out->failed || status == Z_MEM_ERROR)
        return sight_fail_memory(err);
    if (out->size > limit)
        return sight_fail(err, SIGHT_INVALID, "it unpacks to more than the limit of %zu MiB", limit >> 20);
    return status == Z_STREAM_END || *cut || sight_fail(err, SIGHT_INVALID, "its gzip data is damaged");
}
