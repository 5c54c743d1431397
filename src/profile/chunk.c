#include "profile/chunk.h"

#include <string.h>

#include "base/array.h"
#include "base/zlib.h"

static const uint8_t marker[8] = { 0x89, 'R', 'B', 'S', 'I', 'G', 'H', 'T' };

enum {
    CHECKED_HEADER_SIZE = SIGHT_CHUNK_HEADER_BYTES - 4,
    STORED = 0,
    DEFLATED = 1,
    // Below this, setting zlib up costs more than its saving is worth.
    DEFLATE_FROM_BYTES = 8192,
    FLOOD_FROM_BYTES = 128 << 10,
};

static uint32_t checksum(const uint8_t *bytes, size_t size)
{
    return (uint32_t)crc32(0, bytes, (unsigned)size);
}

// This and the next are true when `packed` is smaller than the records.
static bool deflate_records(const struct sight_buffer *records, int level, struct sight_buffer *packed)
{
    enum {
        WINDOW_BITS = 15,
        MEMORY_LEVEL = 8
    };
    z_stream stream = { .next_in = records->bytes,
                        .avail_in = (unsigned)records->size,
                        .next_out = sight_buffer_room(packed, records->size),
                        .avail_out = (unsigned)records->size };
    if (!stream.next_out ||
        deflateInit2(&stream, level, Z_DEFLATED, WINDOW_BITS, MEMORY_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK)
        return false;
    bool smaller = deflate(&stream, Z_FINISH) == Z_STREAM_END;
    packed->size = stream.total_out;
    deflateEnd(&stream);
    return smaller;
}

// A flood of events is mostly times, which pack little and at great cost. Only a roll-up has time to be
// thorough.
static bool pack_records(const struct sight_chunk *chunk, const struct sight_buffer *records,
                         struct sight_buffer *packed)
{
    if (chunk->version == SIGHT_FORMAT_ROLLED)
        return deflate_records(records, Z_DEFAULT_COMPRESSION, packed);
    return records->size >= DEFLATE_FROM_BYTES && records->size < FLOOD_FROM_BYTES &&
           deflate_records(records, Z_BEST_SPEED, packed);
}

void sight_chunk_encode(const struct sight_chunk *chunk, const struct sight_buffer *records,
                        struct sight_buffer *out)
{
    struct sight_buffer packed = { 0 };
    const struct sight_buffer *payload = pack_records(chunk, records, &packed) ? &packed : records;
    size_t start = out->size;
    sight_buffer_append(out, marker, sizeof marker);
    sight_buffer_fixed(out, chunk->version, 2);
    sight_buffer_fixed(out, payload == records ? STORED : DEFLATED, 2);
    sight_buffer_fixed(out, chunk->sequence, 4);
    sight_buffer_fixed(out, chunk->stream, 8);
    sight_buffer_fixed(out, chunk->monotonic_ns, 8);
    sight_buffer_fixed(out, chunk->epoch_ns, 8);
    sight_buffer_fixed(out, records->size, 4);
    sight_buffer_fixed(out, payload->size, 4);
    sight_buffer_fixed(out, checksum(payload->bytes, payload->size), 4);
    if (!out->failed)
        sight_buffer_fixed(out, checksum(out->bytes + start, CHECKED_HEADER_SIZE), 4);
    sight_buffer_append(out, payload->bytes, payload->size);
    sight_buffer_deinit(&packed);
}

static bool unpack(uint64_t encoding, struct sight_cursor payload, unsigned long size,
                   struct sight_buffer *records)
{
    if (encoding == STORED)
        sight_buffer_append(records, payload.at, payload.left);
    else if (encoding == DEFLATED && sight_buffer_room(records, size) &&
             uncompress(records->bytes, &size, payload.at, payload.left) == Z_OK)
        records->size = size;
    else
        return false;
    return true;
}

struct framing {
    uint64_t encoding, records_size, payload_size, payload_checksum;
};

static bool read_header(const uint8_t *bytes, struct sight_chunk *chunk, struct framing *framing)
{
    struct sight_cursor header = sight_cursor_over(bytes, SIGHT_CHUNK_HEADER_BYTES);
    sight_cursor_take(&header, sizeof marker);
    chunk->version = (uint32_t)sight_cursor_fixed(&header, 2);
    framing->encoding = sight_cursor_fixed(&header, 2);
    chunk->sequence = (uint32_t)sight_cursor_fixed(&header, 4);
    chunk->stream = sight_cursor_fixed(&header, 8);
    chunk->monotonic_ns = sight_cursor_fixed(&header, 8);
    chunk->epoch_ns = sight_cursor_fixed(&header, 8);
    framing->records_size = sight_cursor_fixed(&header, 4);
    framing->payload_size = sight_cursor_fixed(&header, 4);
    framing->payload_checksum = sight_cursor_fixed(&header, 4);
    return memcmp(bytes, marker, sizeof marker) == 0 &&
           sight_cursor_fixed(&header, 4) == checksum(bytes, CHECKED_HEADER_SIZE);
}

size_t sight_chunk_measure(const uint8_t bytes[static SIGHT_CHUNK_HEADER_BYTES], struct sight_chunk *chunk)
{
    struct framing framing;
    return read_header(bytes, chunk, &framing) ? SIGHT_CHUNK_HEADER_BYTES + framing.payload_size : 0;
}

static bool decode(struct sight_cursor *input, struct sight_chunk *chunk, struct sight_buffer *records)
{
    struct sight_cursor header = sight_cursor_take(input, SIGHT_CHUNK_HEADER_BYTES);
    struct framing framing;
    if (header.failed || !read_header(header.at, chunk, &framing))
        return false;
    struct sight_cursor payload = sight_cursor_take(input, framing.payload_size);
    if (payload.failed || framing.payload_checksum != checksum(payload.at, payload.left))
        return false;
    records->size = 0;
    if (chunk->version > SIGHT_FORMAT_VERSION)
        return true;
    return framing.records_size <= SIGHT_CHUNK_RECORDS_MAX &&
           unpack(framing.encoding, payload, framing.records_size, records);
}

const uint8_t *sight_chunk_find(const void *bytes, size_t size)
{
    return size ? memmem(bytes, size, marker, sizeof marker) : NULL;
}

bool sight_chunk_next(struct sight_cursor *input, size_t reserve, struct sight_chunk *chunk,
                      struct sight_buffer *records, uint64_t *damaged_bytes)
{
    while (input->left > reserve) {
        const uint8_t *found = sight_chunk_find(input->at, input->left);
        size_t skipped = SIGHT_MIN(found ? (size_t)(found - input->at) : SIZE_MAX, input->left - reserve);
        *damaged_bytes += sight_cursor_take(input, skipped).left;
        if (input->left == reserve)
            break;
        struct sight_cursor attempt = *input;
        if (decode(&attempt, chunk, records)) {
            *input = attempt;
            return true;
        }
        *damaged_bytes += sight_cursor_take(input, 1).left;
    }
    return false;
}

bool sight_chunk_recognize(const void *bytes, size_t size)
{
    return size &&
           (memcmp(bytes, marker, SIGHT_MIN(size, sizeof marker)) == 0 || sight_chunk_find(bytes, size));
}
