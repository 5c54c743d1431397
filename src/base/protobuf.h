// The protobuf wire format.
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"

enum sight_wire_type {
    SIGHT_WIRE_VARINT = 0,
    SIGHT_WIRE_FIXED64 = 1,
    SIGHT_WIRE_BYTES = 2,
    SIGHT_WIRE_FIXED32 = 5,
};

// Leaves out a zero, which is the default.
void sight_protobuf_uint(struct sight_buffer *out, uint32_t field, uint64_t value);
// Writes a zero too, for a field whose presence counts.
void sight_protobuf_present_uint(struct sight_buffer *out, uint32_t field, uint64_t value);
void sight_protobuf_fixed64(struct sight_buffer *out, uint32_t field, uint64_t value);
void sight_protobuf_bytes(struct sight_buffer *out, uint32_t field, const void *bytes, size_t size);
// Makes `text` valid UTF-8, as strings must be.
void sight_protobuf_string(struct sight_buffer *out, uint32_t field, const char *text);
// A nested message or a packed array is whatever is appended between these two.
size_t sight_protobuf_begin(struct sight_buffer *out, uint32_t field);
void sight_protobuf_end(struct sight_buffer *out, size_t begun);

struct sight_protobuf_field {
    uint64_t number;
    enum sight_wire_type type;
    uint64_t value;            // of a number; else 0
    struct sight_cursor bytes; // of SIGHT_WIRE_BYTES; else empty
};

// False at the end of `message`, whose `failed` then tells whether it was malformed.
bool sight_protobuf_next(struct sight_cursor *message, struct sight_protobuf_field *field);
