// Whole gzip files in memory.
#pragma once

#include "base/buffer.h"
#include "base/error.h"

// Appends the gzip of `plain`. Failure, its own or that of `plain`, shows in `out->failed`.
void sight_gzip(const struct sight_buffer *plain, struct sight_buffer *out);

bool sight_gzip_recognize(const void *bytes, size_t size);
// Appends the contents of all members. Fails once they pass `limit` bytes, and on damage. A file that only
// ends early gives what it has, and sets `*cut`.
bool sight_gunzip(const void *bytes, size_t size, size_t limit, struct sight_buffer *out, bool *cut,
                  struct sight_error *err);
