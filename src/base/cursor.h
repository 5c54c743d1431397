// Bounds-checked reading of untrusted bytes. A read past the end gives zero and sets `failed` for good.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct sight_cursor {
    const uint8_t *at;
    size_t left;
    bool failed;
};

static inline struct sight_cursor sight_cursor_over(const void *bytes, size_t size)
{
    return (struct sight_cursor){ .at = bytes, .left = size };
}

static inline bool sight_cursor_starts_with(struct sight_cursor cursor, const char *start)
{
    return cursor.left >= strlen(start) && memcmp(cursor.at, start, strlen(start)) == 0;
}

// The next `size` bytes as a cursor of their own.
static inline struct sight_cursor sight_cursor_take(struct sight_cursor *cursor, uint64_t size)
{
    if (size > cursor->left) {
        *cursor = (struct sight_cursor){ .at = cursor->at, .failed = true };
        return *cursor;
    }
    struct sight_cursor part = sight_cursor_over(cursor->at, size);
    if (size) {
        cursor->at += size;
        cursor->left -= size;
    }
    return part;
}

// Little-endian, `size` bytes wide, at most 8.
static inline uint64_t sight_cursor_fixed(struct sight_cursor *cursor, size_t size)
{
    struct sight_cursor part = sight_cursor_take(cursor, size);
    uint64_t value = 0;
    for (size_t i = 0; i < part.left; i++)
        value |= (uint64_t)part.at[i] << (8 * i);
    return value;
}

static inline uint64_t sight_cursor_varint(struct sight_cursor *cursor)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64 && cursor->left; shift += 7) {
        uint8_t byte = *cursor->at++;
        cursor->left--;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    cursor->left = 0;
    cursor->failed = true;
    return 0;
}
