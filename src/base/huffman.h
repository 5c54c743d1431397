// Packs bytes by their frequencies alone, with no search for repeats. zlib's Z_HUFFMAN_ONLY does the same at
// several times the cost, since it still passes each byte through its window and its queue of symbols.
#pragma once

#include "base/buffer.h"

// Appends a zlib stream (RFC 1950). Failure shows in `out->failed`.
void sight_huffman_pack(const uint8_t *bytes, size_t size, struct sight_buffer *out);
