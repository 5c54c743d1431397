// The framing of a recording, and the numbers of its records.
// docs/internals/recording-format.md is the specification.
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"

enum {
    SIGHT_FORMAT_SAMPLED = 1, // what samplers write
    SIGHT_FORMAT_ROLLED = 2,  // what roll-up writes
    SIGHT_FORMAT_VERSION = 2, // the latest
    SIGHT_CHUNK_HEADER_BYTES = 56,
    SIGHT_CHUNK_RECORDS_MAX = 16 << 20, // bytes, before compression
};

enum sight_record_type {
    SIGHT_RECORD_STRING = 1,
    SIGHT_RECORD_FUNCTION,
    SIGHT_RECORD_FRAME,
    SIGHT_RECORD_STACK,
    SIGHT_RECORD_LABEL,
    SIGHT_RECORD_PROCESS,
    SIGHT_RECORD_PROPERTY,
    SIGHT_RECORD_THREAD,
    SIGHT_RECORD_EVENT,
    SIGHT_RECORD_USAGE,
    SIGHT_RECORD_LOSS,
    SIGHT_RECORD_NOTE,
    SIGHT_RECORD_END,
    SIGHT_RECORD_ROLLED,
    SIGHT_RECORD_HOLDS,
    SIGHT_RECORD_THREAD_KEY,
    SIGHT_RECORD_PULSE,
};

// The order of an event record's fields: those that are most often zero come last, and are left out.
enum sight_event_field {
    SIGHT_FIELD_KIND,
    SIGHT_FIELD_ACTIVITY,
    SIGHT_FIELD_THREAD,
    SIGHT_FIELD_TIME,
    SIGHT_FIELD_DURATION,
    SIGHT_FIELD_STACK,
    SIGHT_FIELD_TID,
    SIGHT_FIELD_WEIGHT,
    SIGHT_FIELD_SAMPLES,
    SIGHT_FIELD_COUNT,
    SIGHT_FIELD_LABELS,
    SIGHT_FIELD_CAUSE_THREAD,
    SIGHT_FIELD_CAUSE_STACK,
    SIGHT_FIELD_LOCK,
    SIGHT_FIELD_NAME,
    SIGHT_FIELD_ATTRIBUTES,
    SIGHT_FIELD_FIBER,
    SIGHT_FIELD_LONGEST,
    SIGHT_FIELD_LATENCY,
    SIGHT_FIELD_REPEATS,
    SIGHT_FIELD_REQUESTS,
    SIGHT_FIELD_STEP,
    SIGHT_FIELD_DRAWN,
    SIGHT_FIELDS,
};

struct sight_chunk {
    uint32_t version;
    uint32_t sequence; // within the stream, from 0
    uint64_t stream;
    uint64_t monotonic_ns, epoch_ns; // one instant on both clocks: when the chunk was closed
};

// Appends the chunk that holds `records`. Failure shows in `out->failed`.
void sight_chunk_encode(const struct sight_chunk *chunk, const struct sight_buffer *records,
                        struct sight_buffer *out);

// Moves `input` past its next whole chunk, adding what it skips to `*damaged_bytes`. False at the end, which
// for the start of a chunk is `reserve` bytes early. `records` is replaced; it stays empty for a chunk of a
// later version.
bool sight_chunk_next(struct sight_cursor *input, size_t reserve, struct sight_chunk *chunk,
                      struct sight_buffer *records, uint64_t *damaged_bytes);
// The size of the chunk that has this header, with the header; 0 when it is no header.
size_t sight_chunk_measure(const uint8_t bytes[static SIGHT_CHUNK_HEADER_BYTES], struct sight_chunk *chunk);
// Where the first marker of a chunk begins; NULL when there is none.
const uint8_t *sight_chunk_find(const void *bytes, size_t size);

// Whether a chunk begins anywhere in the bytes, or they are the cut start of one.
bool sight_chunk_recognize(const void *bytes, size_t size);
