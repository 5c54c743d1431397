// Reads recordings into a profile.
#pragma once

#include "base/error.h"
#include "profile/chunk.h"
#include "profile/copy.h"
#include "profile/profile.h"

// Adds the good chunks among `bytes` to `profile`, and counts the rest in its `damaged_bytes`. Fails when
// there is no good chunk, or one of a later format version. sight_profile_finish is due after the last call.
bool sight_recording_read(struct sight_profile *profile, const void *bytes, size_t size,
                          struct sight_error *err);

// The same, a chunk at a time, for a recording that need not fit in memory.
struct sight_reader;

enum {
    SIGHT_READER_RESERVE_BYTES = SIGHT_CHUNK_HEADER_BYTES + SIGHT_CHUNK_RECORDS_MAX
};

// NULL when out of memory.
struct sight_reader *sight_reader_create(struct sight_profile *profile);
// Reads one chunk, and moves `input` past it. False at the end. Where `more_follows`, that leaves up to
// SIGHT_READER_RESERVE_BYTES, which are to come again with the rest.
bool sight_reader_next(struct sight_reader *reader, struct sight_cursor *input, bool more_follows);
// For when the profile's catalog is about to be replaced by the copy's.
void sight_reader_copy_ids(struct sight_reader *reader, struct sight_copy *copy);
// Frees the reader, and fails as sight_recording_read does. Accepts NULL, as a lack of memory.
bool sight_reader_finish(struct sight_reader *reader, struct sight_error *err);
