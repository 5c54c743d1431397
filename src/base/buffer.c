#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/array.h"

void sight_buffer_deinit(struct sight_buffer *buffer)
{
    free(buffer->bytes);
    *buffer = (struct sight_buffer){ 0 };
}

void sight_buffer_grow(struct sight_buffer *buffer, size_t size)
{
    buffer->failed = buffer->failed || size > SIZE_MAX / 2 ||
                     !sight_array_grow(&buffer->bytes, &buffer->capacity, buffer->size + size + 1, 1);
}

void sight_buffer_printf(struct sight_buffer *buffer, const char *format, ...)
{
    for (size_t wanted = 64; sight_buffer_room(buffer, wanted);) {
        size_t room = buffer->capacity - buffer->size;
        va_list arguments;
        va_start(arguments, format);
        int size = vsnprintf((char *)buffer->bytes + buffer->size, room, format, arguments);
        va_end(arguments);
        if (size >= 0 && (size_t)size < room) {
            buffer->size += (size_t)size;
            return;
        }
        buffer->failed = size < 0;
        wanted = (size_t)size;
    }
}

void sight_buffer_fixed(struct sight_buffer *buffer, uint64_t value, size_t size)
{
    for (size_t i = 0; i < size; i++)
        sight_buffer_byte(buffer, (uint8_t)(value >> (8 * i)));
}

const char *sight_buffer_string(struct sight_buffer *buffer)
{
    uint8_t *end = sight_buffer_room(buffer, 0);
    if (!end)
        return "";
    *end = 0;
    return (const char *)buffer->bytes;
}
