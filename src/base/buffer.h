// Growable bytes. All zeros is an empty buffer. Running out of memory is sticky: later appends do nothing,
// so a writer checks `failed` once, at its end.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum {
    SIGHT_VARINT_MAX = 10
};

struct sight_buffer {
    uint8_t *bytes;
    size_t size, capacity;
    bool failed;
};

void sight_buffer_deinit(struct sight_buffer *buffer);
// For sight_buffer_room.
void sight_buffer_grow(struct sight_buffer *buffer, size_t size);
__attribute__((format(printf, 2, 3))) void sight_buffer_printf(struct sight_buffer *buffer,
                                                               const char *format, ...);
// Little-endian, `size` bytes wide.
void sight_buffer_fixed(struct sight_buffer *buffer, uint64_t value, size_t size);
// The contents with a NUL after them, valid until the next append. Empty once failed.
const char *sight_buffer_string(struct sight_buffer *buffer);

// Returns the end of what it wrote, at most SIGHT_VARINT_MAX bytes on.
static inline uint8_t *sight_varint_put(uint8_t *out, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        *out++ = (uint8_t)(value | 0x80);
    *out++ = (uint8_t)value;
    return out;
}

// Room for `size` more bytes, which the caller fills and adds to `buffer->size`. NULL once failed.
static inline uint8_t *sight_buffer_room(struct sight_buffer *buffer, size_t size)
{
    if (size >= buffer->capacity - buffer->size)
        sight_buffer_grow(buffer, size);
    return buffer->failed ? NULL : buffer->bytes + buffer->size;
}

static inline void sight_buffer_append(struct sight_buffer *buffer, const void *bytes, size_t size)
{
    uint8_t *room = sight_buffer_room(buffer, size);
    if (room && size) {
        memcpy(room, bytes, size);
        buffer->size += size;
    }
}

static inline void sight_buffer_byte(struct sight_buffer *buffer, uint8_t byte)
{
    sight_buffer_append(buffer, &byte, 1);
}

static inline void sight_buffer_text(struct sight_buffer *buffer, const char *text)
{
    sight_buffer_append(buffer, text, strlen(text));
}

// LEB128, as in protobuf.
static inline void sight_buffer_varint(struct sight_buffer *buffer, uint64_t value)
{
    uint8_t *room = sight_buffer_room(buffer, SIGHT_VARINT_MAX);
    if (room)
        buffer->size += (size_t)(sight_varint_put(room, value) - room);
}
