#include "base/protobuf.h"

#include <string.h>

#include "base/text.h"

static void put_tag(struct sight_buffer *out, uint32_t field, enum sight_wire_type type)
{
    sight_buffer_varint(out, (uint64_t)field << 3 | type);
}

void sight_protobuf_present_uint(struct sight_buffer *out, uint32_t field, uint64_t value)
{
    put_tag(out, field, SIGHT_WIRE_VARINT);
    sight_buffer_varint(out, value);
}

void sight_protobuf_uint(struct sight_buffer *out, uint32_t field, uint64_t value)
{
    if (value)
        sight_protobuf_present_uint(out, field, value);
}

void sight_protobuf_fixed64(struct sight_buffer *out, uint32_t field, uint64_t value)
{
    put_tag(out, field, SIGHT_WIRE_FIXED64);
    sight_buffer_fixed(out, value, sizeof value);
}

void sight_protobuf_bytes(struct sight_buffer *out, uint32_t field, const void *bytes, size_t size)
{
    put_tag(out, field, SIGHT_WIRE_BYTES);
    sight_buffer_varint(out, size);
    sight_buffer_append(out, bytes, size);
}

void sight_protobuf_string(struct sight_buffer *out, uint32_t field, const char *text)
{
    size_t begun = sight_protobuf_begin(out, field);
    sight_text_utf8(out, text);
    sight_protobuf_end(out, begun);
}

// Most messages are short, so one byte is kept for the length, and a longer one moves the contents up.
size_t sight_protobuf_begin(struct sight_buffer *out, uint32_t field)
{
    put_tag(out, field, SIGHT_WIRE_BYTES);
    sight_buffer_byte(out, 0);
    return out->size;
}

void sight_protobuf_end(struct sight_buffer *out, size_t begun)
{
    uint8_t length[SIGHT_VARINT_MAX];
    size_t size = out->size - begun;
    size_t extra = (size_t)(sight_varint_put(length, size) - length) - 1;
    if (!sight_buffer_room(out, extra))
        return;
    if (extra)
        memmove(out->bytes + begun + extra, out->bytes + begun, size);
    memcpy(out->bytes + begun - 1, length, extra + 1);
    out->size += extra;
}

bool sight_protobuf_next(struct sight_cursor *message, struct sight_protobuf_field *field)
{
    if (!message->left || message->failed)
        return false;
    uint64_t tag = sight_cursor_varint(message);
    *field = (struct sight_protobuf_field){ .number = tag >> 3, .type = (enum sight_wire_type)(tag & 7) };
    if (field->type == SIGHT_WIRE_VARINT)
        field->value = sight_cursor_varint(message);
    else if (field->type == SIGHT_WIRE_BYTES)
        field->bytes = sight_cursor_take(message, sight_cursor_varint(message));
    else if (field->type == SIGHT_WIRE_FIXED64 || field->type == SIGHT_WIRE_FIXED32)
        field->value = sight_cursor_fixed(message, field->type == SIGHT_WIRE_FIXED64 ? 8 : 4);
    else
        message->failed = true;
    message->failed |= !field->number;
    return !message->failed;
}
