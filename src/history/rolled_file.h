// Makes a roll-up: one recording of bounded size that stands for many, with their totals.
#pragma once

#include "base/buffer.h"
#include "history/when.h"

// Fills `out` with about `wanted_bytes` at most, unless endpoints and states alone need more, and gives the
// `span` that it covers.
bool sight_rolled_file_make(char *const *paths, size_t count, uint64_t wanted_bytes, struct sight_buffer *out,
                            struct sight_span *span, struct sight_error *err);
