// Heap dumps: what ObjectSpace.dump_all writes, a line of JSON for each object.
#pragma once

#include "base/buffer.h"
#include "import/import.h"

// By the first bytes of a file, which may be gzipped.
bool sight_dump_recognize(const struct sight_buffer *start);
// Reads the rest of `fd` after `start`, which it reuses. The dump becomes one walk and one census of a
// process.
bool sight_dump_read(const struct sight_import *import, int fd, struct sight_buffer *start,
                     struct sight_error *err);
